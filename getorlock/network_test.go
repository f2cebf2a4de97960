package getorlock_test

import (
	"context"
	"testing"

	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/faultnet"
)

// What tells requests apart: the argument that follows the key "k".
func (w *world) claimRequest() string { return w.entry("k") + " 2000 " }
func (w *world) wakeRequest() string  { return w.entry("k") + " " + w.Prefix + ":@wake" }
func (w *world) beginRequest() string { return w.entry("k") + " " + w.Prefix + ":@evict" }

// practised returns a linked process whose scripts the server knows, so that a held request will run.
func (w *world) practised() (*cache, *faultnet.Link) {
	c, link := w.linked(config{})
	_, err := c.Update(w.ctx, "k", w.writes("old"))
	must(w.t, err)
	must(w.t, c.Set(w.ctx, "k", "old"))
	must(w.t, c.Invalidate(w.ctx, "k"))
	w.gets(c, "k", "old")
	must(w.t, c.Invalidate(w.ctx, "k"))
	w.loads.Store(0)
	return c, link
}

func TestASetWhoseReplyIsLostIsStored(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		drop := link.DropReply(w.wakeRequest())
		must(t, c.Set(w.ctx, "k", "new"))
		equal(t, "the drop fired", drop.Fired(), true)
		w.gets(c, "k", "new")
	})
}

func TestASetThatArrivesLateDoesNotOverwriteALaterOne(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		deliver := link.HoldRequest(w.wakeRequest())
		must(t, c.Set(w.ctx, "k", "old"))
		w.commit("k", "new")
		must(t, c.Set(w.ctx, "k", "new"))
		deliver()
		equal(t, "the held requests", link.Held(), 1)
		w.gets(c, "k", "new")
	})
}

func TestAReadWhoseReplyIsLostLoadsOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		for i, request := range []string{w.claimRequest(), w.wakeRequest()} {
			drop := link.DropReply(request)
			w.gets(c, "k", "old")
			equal(t, "the drop fired", drop.Fired(), true)
			equal(t, "the source", w.lookup(c, "k").Source, getorlock.FromRedis)
			w.loaded(int64(i + 1))
			must(t, c.Invalidate(w.ctx, "k"))
		}
		equal(t, "the refused fills", c.Stats().RefusedFills, 0)
	})
}

func TestAFillThatArrivesLateChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		deliver := link.HoldRequest(w.wakeRequest())
		w.gets(c, "k", "old")
		w.commit("k", "new")
		must(t, c.Invalidate(w.ctx, "k"))
		deliver()
		equal(t, "the held requests", link.Held(), 1)
		w.gets(c, "k", "new")
	})
}

func TestAClaimThatArrivesLateDoesNotReviveARevokedLease(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		deliver := link.HoldRequest(w.claimRequest())
		held, first := w.heldGet(c)
		w.commit("k", "new")
		must(t, c.Invalidate(w.ctx, "k"))
		deliver()
		held.open()
		first.gives("old")
		equal(t, "the held requests", link.Held(), 1)
		w.gets(c, "k", "new")
	})
}

func TestAnUpdateWhoseReplyIsLostWritesOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		for _, request := range []string{w.beginRequest(), w.wakeRequest()} {
			drop, writes := link.DropReply(request), 0
			_, err := c.Update(w.ctx, "k", func(context.Context) (string, error) { writes++; return request, nil })
			must(t, err)
			equal(t, "the drop fired", drop.Fired(), true)
			equal(t, "the writes", writes, 1)
			w.gets(c, "k", request)
		}
	})
}

func TestAnUpdatesRequestThatArrivesLateDoesNotUndoALaterWrite(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.practised()
		for i, request := range []string{w.wakeRequest(), w.beginRequest()} {
			deliver := link.HoldRequest(request)
			for _, value := range []string{"old", "new"} {
				_, err := c.Update(w.ctx, "k", w.writes(value))
				must(t, err)
			}
			deliver()
			equal(t, "the held requests", link.Held(), i+1)
			w.gets(c, "k", "new")
		}
	})
}
