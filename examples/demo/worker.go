package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/lock"
)

const (
	workerEnv   = "REDISLUA_DEMO_WORKER" // holds a task, as JSON
	saleProduct = 1
	lockTTL     = 2 * time.Second
	paymentTime = 2 * time.Millisecond
	stalledLine = "stalled" // every other line of a worker's output is a confirmed order
)

// A task is one worker's part in the flash sale.
type task struct {
	Site       site
	From, To   int // the orders to place
	Buyers     int // how many at once
	StallAfter int // if positive, hang holding the lock after this many payments
}

// work is the whole life of a worker process.
func work(ctx context.Context, encoded string) (err error) {
	var t task
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return err
	}
	ctx, orphaned := context.WithCancel(ctx)
	defer orphaned()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is gone
		orphaned()
	}()

	var open closers
	defer func() { err = errors.Join(err, open.close()) }()
	db, err := store.Open(ctx, t.Site.Database)
	if err != nil {
		return err
	}
	open.onClose(db.Close)
	locker, err := t.Site.locker(&open)
	if err != nil {
		return err
	}
	seller := &sale.Seller{DB: db, Locker: locker, Authorize: t.payments()}
	buyers, ctx := errgroup.WithContext(ctx)
	buyers.SetLimit(t.Buyers)
	for order := t.From; order < t.To; order++ {
		buyers.Go(func() error { return buy(ctx, seller, strconv.Itoa(order)) })
	}
	return buyers.Wait()
}

// locker returns a Locker on a new client.
func (s site) locker(open *closers) (*lock.Locker, error) {
	client, err := s.connect(nil)
	if err != nil {
		return nil, err
	}
	open.onClose(client.Close)
	runner, err := s.runner(client)
	if err != nil {
		return nil, err
	}
	open.onClose(runner.Close)
	return lock.New(runner, lock.Config{TTL: lockTTL})
}

func (t task) payments() func(context.Context, string) error {
	var made atomic.Int64
	return func(ctx context.Context, _ string) error {
		if t.StallAfter > 0 && made.Add(1) > int64(t.StallAfter) {
			fmt.Println(stalledLine)
			<-ctx.Done()
		}
		time.Sleep(paymentTime)
		return ctx.Err()
	}
}

// buy sends an order until it has an answer, as a shopper's browser would.
func buy(ctx context.Context, seller *sale.Seller, orderID string) error {
	for {
		_, err := seller.Buy(ctx, saleProduct, orderID)
		switch {
		case err == nil:
			fmt.Println(orderID)
			return nil
		case errors.Is(err, sale.ErrSoldOut):
			return nil
		case !errors.Is(err, lock.ErrLost) && !errors.Is(err, store.ErrFenced):
			return err
		}
	}
}
