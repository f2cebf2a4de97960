package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/getorlock"
)

// Each instance has a client and a cache of its own, as a process would.
const instances = 4

// A cache is one instance's way to a product, or to getorlock.ErrNotFound.
type cache interface {
	get(ctx context.Context, id int64) (store.Product, error)
	warm(ctx context.Context, ids []int64) error
}

type newCache func(context.Context, *trial, *redis.Client) (cache, error)

// A trial is one scenario on one kind of cache.
type trial struct {
	site
	scenario
	closers
	products int
	db       *database
	link     link
	caches   []cache
}

// A result is what a trial measured.
type result struct {
	burden
	errors    int64           // reads that failed or gave a wrong answer
	latencies []time.Duration // sorted
}

func (r result) percentile(p int) time.Duration { return r.latencies[(len(r.latencies)-1)*p/100] }

func runTrial(ctx context.Context, w *world, s scenario, build newCache) (r result, err error) {
	t := &trial{site: w.site, scenario: s, products: w.products, db: &database{store: w.db}}
	defer func() { err = errors.Join(err, t.close()) }()
	for range instances {
		if err := t.addInstance(ctx, build); err != nil {
			return r, err
		}
	}
	if s.warm {
		if err := t.caches[0].warm(ctx, sequence(t.products, func(i int) int { return i + 1 })); err != nil {
			return r, err
		}
	}
	if s.outage {
		t.link.cut()
	}
	t.db.take() // the preparation does not count
	return t.replay(ctx), ctx.Err()
}

func (t *trial) addInstance(ctx context.Context, build newCache) error {
	client, err := t.connect(&t.link)
	if err != nil {
		return err
	}
	t.onClose(func() error { _ = client.Close(); return nil }) // a cut link has closed its connections already
	// A running service has its connections open already.
	var pings errgroup.Group
	for range client.Options().PoolSize {
		pings.Go(func() error { return client.Ping(ctx).Err() })
	}
	if err := pings.Wait(); err != nil {
		return err
	}
	c, err := build(ctx, t, client)
	t.caches = append(t.caches, c)
	return err
}

// replay starts each read on schedule, however slow the earlier ones are.
func (t *trial) replay(ctx context.Context) result {
	latencies := make([]time.Duration, len(t.ids))
	var failures atomic.Int64
	var reads sync.WaitGroup
	began := time.Now()
	for i, id := range t.ids {
		if ctx.Err() != nil {
			break
		}
		due := began.Add(t.over * time.Duration(i) / time.Duration(len(t.ids)))
		time.Sleep(time.Until(due))
		reads.Go(func() {
			p, err := t.caches[i%instances].get(ctx, id)
			latencies[i] = time.Since(due)
			if !t.right(id, p, err) {
				failures.Add(1)
			}
		})
	}
	reads.Wait()
	slices.Sort(latencies)
	return result{burden: t.db.take(), errors: failures.Load(), latencies: latencies}
}

func (t *trial) right(id int64, p store.Product, err error) bool {
	if id > int64(t.products) {
		return errors.Is(err, getorlock.ErrNotFound)
	}
	return err == nil && p == product(id)
}
