package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/lock"
)

const (
	saleLimit    = 2 * time.Minute
	workers      = 4 // and one to kill
	buyersInEach = 4
)

// flashSale has processes compete for the stock, and kills one that holds the lock.
func flashSale(ctx context.Context, w *world) error {
	ctx, cancel := context.WithTimeout(ctx, saleLimit)
	defer cancel()
	orders := w.items * 6 / 5
	fmt.Printf("\nFlash sale: %d items in %d segments; %d orders, each sent by at least two of %d processes.\n",
		w.items, sale.Segments, orders, workers+1)
	fmt.Printf("A purchase reads the stock, waits %v for a payment, and writes it, under a fenced lock.\n", paymentTime)
	if err := w.db.OpenSale(ctx, saleProduct, w.items, sale.Segments); err != nil {
		return err
	}
	locker, err := w.locker(&w.closers)
	if err != nil {
		return err
	}

	began := time.Now()
	c, running := newCrew(ctx)
	c.group.Go(func() error {
		doomed, kill := context.WithCancel(running)
		defer kill()
		c.start(doomed, task{Site: w.site, To: orders, Buyers: 1, StallAfter: w.items / 20})
		select {
		case <-c.stalled:
		case <-running.Done():
			return running.Err()
		}
		for i := range workers {
			from := i % 2 * orders / 2
			c.start(running, task{Site: w.site, From: from, To: from + orders/2, Buyers: buyersInEach})
		}
		if err := awaitQueue(running, locker); err != nil {
			return err
		}
		fmt.Printf("  SIGKILL to a process that holds a segment while others queue; its lease lapses within %v\n", lockTTL)
		return nil
	})
	if err := errors.Join(c.group.Wait(), ctx.Err()); err != nil {
		return fmt.Errorf("flash sale: %w", err)
	}
	return audit(ctx, w, c.confirmed, time.Since(began))
}

// awaitQueue returns once someone waits for the stock's lock. Someone must,
// since the stalled worker keeps the last items from them.
func awaitQueue(ctx context.Context, locker *lock.Locker) error {
	for {
		state, err := locker.Inspect(ctx, sale.LockName(saleProduct))
		if err != nil || state.Waiting > 0 {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// audit compares the database with the stock there was, and with what buyers were told.
func audit(ctx context.Context, w *world, confirmed map[string]bool, took time.Duration) error {
	orders, err := w.db.Orders(ctx, saleProduct)
	if err != nil {
		return err
	}
	stock, err := w.db.Stock(ctx, saleProduct)
	if err != nil {
		return err
	}
	left, matching := 0, 0
	for _, items := range stock {
		left += max(items, -items)
	}
	for _, order := range orders {
		if confirmed[order.ID] {
			matching++
		}
	}
	fmt.Printf("  sold %d, oversold %d, left %d, confirmed to buyers %d, in %.1fs\n",
		len(orders), max(0, len(orders)-w.items), left, len(confirmed), took.Seconds())
	if len(orders) != w.items || left != 0 || matching != len(orders) || matching != len(confirmed) {
		return errors.New("flash sale: the orders, the stock and the confirmations do not agree")
	}
	return nil
}
