package getorlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
)

func (w *world) ticket(c *cache) *getorlock.Ticket[string] {
	w.t.Helper()
	_, ticket, err := c.GetOrLock(w.ctx, "k")
	must(w.t, err)
	equal(w.t, "having a ticket", ticket != nil, true)
	return ticket
}

func TestOthersWaitForATicketAndGetWhatItFills(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TicketsOnly: true})
		ticket := w.ticket(c)
		waiter := w.start(func() (string, error) { value, _, err := c.GetOrLock(w.ctx, "k"); return value, err })
		w.awaited()
		must(t, ticket.Fill(w.ctx, "filled"))
		waiter.gives("filled")
		must(t, ticket.Abandon(w.ctx))
		is(t, ticket.Fill(w.ctx, "again"), getorlock.ErrRevoked)
		is(t, ticket.Context().Err(), context.Canceled)
		w.gets(c, "k", "filled")
	})
}

func TestATicketCanBeAbandonedOrFilledWithNotFound(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{TicketsOnly: true})
		must(t, w.ticket(c).Abandon(w.ctx))
		w.leaseIsFree()
		must(t, w.ticket(c).FillNotFound(w.ctx))
		_, _, err := c.GetOrLock(w.ctx, "k")
		is(t, err, getorlock.ErrNotFound)
	})
}

func TestAWriteRevokesATicket(t *testing.T) {
	eachWrite(t, func(t *testing.T, w *world, write func(*cache)) {
		c := w.process(config{})
		ticket := w.ticket(c)
		write(c)
		is(t, ticket.Fill(w.ctx, "old"), getorlock.ErrRevoked)
		w.gets(c, "k", "new")
	})
}

func TestAForgottenTicketRunsOut(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		ticket := w.ticket(w.process(config{TicketsOnly: true, LoadTimeout: 50 * time.Millisecond}))
		w.gets(w.process(config{}), "k", "old")
		is(t, ticket.Fill(w.ctx, "late"), getorlock.ErrRevoked)
	})
}
