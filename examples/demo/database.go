package main

import (
	"context"
	"sync"
	"time"

	"github.com/redislua/redislua/examples/shop/store"
)

const (
	queryLatency = 20 * time.Millisecond
	rateWindow   = 100 * time.Millisecond
)

// A database is the store as if it were across a network, with its queries counted.
type database struct {
	store *store.Store

	mu            sync.Mutex
	starts        []time.Time
	running, peak int
}

// A burden is what a database has borne.
type burden struct {
	queries  int
	atOnce   int // the most that ran together
	inWindow int // the most that began within rateWindow
}

func (d *database) products(ctx context.Context, ids []int64) (map[int64]store.Product, error) {
	d.mu.Lock()
	d.starts = append(d.starts, time.Now())
	d.running++
	d.peak = max(d.peak, d.running)
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.running--
	}()
	time.Sleep(queryLatency)
	return d.store.Products(ctx, ids)
}

// take returns the burden since the last call.
func (d *database) take() burden {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := burden{queries: len(d.starts), atOnce: d.peak}
	first := 0
	for last, start := range d.starts {
		for start.Sub(d.starts[first]) >= rateWindow {
			first++
		}
		b.inWindow = max(b.inWindow, last-first+1)
	}
	d.starts, d.peak = nil, 0
	return b
}
