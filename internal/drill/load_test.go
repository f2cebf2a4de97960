package drill

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/lock"
)

const (
	hotRows   = 12 // the first of them are Set, each by one client alone
	pageRows  = 24
	leaseRows = 48 // how many locks are held for seconds at a time
)

// work starts the client's share of the load, which lasts until ctx ends.
func (c *client) work(ctx context.Context) {
	every := func(mean time.Duration, step func()) {
		c.drill.load.Go(func() {
			for tasks.Sleep(ctx, time.Duration(c.drill.stalls.slowdown()*float64(mean/2+rand.N(mean)))) {
				step()
			}
		})
	}
	for _, view := range []*cache{c.plain, c.guarded} {
		every(20*time.Millisecond, func() { c.get(view, someID(view.table)) })
		every(time.Second, func() { c.browse(view) })
		every(70*time.Millisecond, func() { c.write(view, rand.N(oneOf(hotRows, firstRows))) })
	}
	every(150*time.Millisecond, c.insert)
	every(100*time.Millisecond, func() { c.checkFilter(64) })
	every(2*time.Second, c.rebuild)
	every(60*time.Millisecond, func() { c.contend(ctx) })
	every(200*time.Millisecond, func() { c.drill.load.Go(func() { c.lodge(ctx) }) })
}

func oneOf[T any](choices ...T) T { return choices[rand.N(len(choices))] }

// someID is that of a hot row, of any first row, or of one that is new or about to be.
func someID(t *table) int {
	return oneOf(rand.N(hotRows), rand.N(firstRows), t.newID(false)-4+rand.N(8))
}

// A call is one use of the library under a deadline.
type call struct {
	name     string
	began    time.Time // or when the caller's own code last returned into the library
	deadline time.Time
	ended    time.Time
}

// call runs fn with a deadline below or above the Runner's timeout.
func (c *client) call(name string, fn func(context.Context, *call) error) error {
	this := &call{name: name + " on " + c.name, began: time.Now()}
	this.deadline = this.began.Add(oneOf(100*time.Millisecond, 300*time.Millisecond, 1500*time.Millisecond))
	ctx, cancel := context.WithDeadline(context.Background(), this.deadline)
	defer cancel()
	err := fn(ctx, this)
	if this.ended = time.Now(); this.ended.After(this.deadline) {
		c.drill.sawOverrun(*this)
	}
	c.note(called)
	expected := []error{nil, getorlock.ErrNotFound, lock.ErrNotAcquired, bloomlua.ErrBuilding}
	if !slices.ContainsFunc(expected, func(outcome error) bool { return errors.Is(err, outcome) }) {
		c.note(failed)
	}
	return err
}

func (c *client) get(view *cache, id int) {
	_ = c.call("Get", func(ctx context.Context, this *call) error {
		got, err := view.Lookup(ctx, id)
		if err == nil || errors.Is(err, getorlock.ErrNotFound) {
			c.judgeRead(view, id, got.Value, this.began, got.Source)
		}
		return err
	})
}

// browse reads several pages at once, which without Redis asks for more loads than the cap.
func (c *client) browse(view *cache) {
	var pages sync.WaitGroup
	for page := range slices.Chunk(sequence(oneOf(0, firstRows/2), firstRows/2), pageRows) {
		pages.Go(func() { _ = c.getMany(view, page) })
	}
	pages.Wait()
}

func (c *client) getMany(view *cache, ids []int) error {
	return c.call("GetMany", func(ctx context.Context, this *call) error {
		got, err := view.GetMany(ctx, ids)
		for _, id := range ids {
			if version, found := got[id]; found || err == nil {
				c.judgeRead(view, id, version, this.began, "a batch")
			}
		}
		return err
	})
}

func (c *client) judgeRead(view *cache, id, version int, began time.Time, source getorlock.Source) {
	lag := time.Duration(0)
	if c.local && source != getorlock.FromRedis && source != getorlock.FromLoader {
		lag = localBound
	}
	c.note(read)
	if floor := view.table.floor(id, c, began, lag); version < floor {
		c.drill.violate(staleRead, "%s got version %d of row %d from %s, after %d was acknowledged", c.name, version, id, source, floor)
	}
}

// write changes a row in one of the three ways, and reports whether that was acknowledged.
func (c *client) write(view *cache, id int) bool {
	var version int
	var err error
	switch {
	case id < len(c.drill.clients):
		id = c.index
		version = view.table.commit(id)
		err = c.call("Set", func(ctx context.Context, _ *call) error { return view.Set(ctx, id, version) })
	case oneOf(true, false):
		version = view.table.commit(id)
		err = c.call("Invalidate", func(ctx context.Context, _ *call) error { return view.Invalidate(ctx, id) })
	default:
		err = c.call("Update", func(ctx context.Context, this *call) error {
			_, err := view.Update(ctx, id, func(context.Context) (int, error) {
				version = view.table.commit(id)
				time.Sleep(2 * time.Millisecond)
				this.began = time.Now()
				return version, nil
			})
			return err
		})
	}
	if err == nil {
		view.table.acknowledge(id, version, c)
		c.note(written)
	}
	return err == nil
}

// insert makes a row, and tells the filter through the cache or directly.
func (c *client) insert() {
	t := c.guarded.table
	id := t.newID(true)
	if oneOf(true, false) {
		if c.write(c.guarded, id) {
			t.list(id)
		}
		return
	}
	t.commit(id)
	if c.call("Add", func(ctx context.Context, _ *call) error { return c.filter.Add(ctx, strconv.Itoa(id)) }) == nil {
		t.list(id)
		c.note(added)
	}
}

// checkFilter asks about the n newest rows whose adds were acknowledged.
func (c *client) checkFilter(n int) {
	items := c.guarded.table.lastListed(n)
	_ = c.call("CheckMany", func(ctx context.Context, _ *call) error {
		answers, err := c.filter.CheckMany(ctx, items)
		if i := slices.Index(answers, bloomlua.Absent); i >= 0 {
			c.drill.violate(falseAbsent, "%s was told that row %s is absent", c.name, items[i])
		}
		if slices.Contains(answers, bloomlua.Maybe) {
			c.note(checked)
		}
		return err
	})
}

func (c *client) rebuild() {
	_ = c.call("Build", func(ctx context.Context, _ *call) error { return c.build(ctx) })
}

func (c *client) build(ctx context.Context) error {
	err := c.filter.Build(ctx, filterSize, c.guarded.table.scan)
	if err == nil {
		c.note(built)
	}
	return err
}

// contend waits for one of a few busy locks, and holds it briefly.
func (c *client) contend(ctx context.Context) {
	h := hold{Name: oneOf("mutex", "readers", "semaphore"), TTL: shortTTL}
	var opts []lock.Option
	switch {
	case h.Name == "semaphore":
		opts = append(opts, lock.Segments(2))
	case h.Name == "readers" && rand.N(3) > 0:
		h.Shared, opts = true, append(opts, lock.Shared())
	}
	c.hold(ctx, h, rand.N(40*time.Millisecond), opts...)
}

// lodge tries one of many locks, and holds it for long enough to be renewed and to outlast a failover.
func (c *client) lodge(ctx context.Context) {
	n := rand.N(leaseRows)
	h := hold{Name: "lease " + strconv.Itoa(n), TTL: []time.Duration{shortTTL, defaultTTL, defaultTTL}[n%3]}
	c.hold(ctx, h, 6*time.Second, lock.WaitAtMost(0))
}

func (c *client) hold(ctx context.Context, h hold, length time.Duration, opts ...lock.Option) {
	locker := c.lockers[h.TTL]
	var lease *lock.Lease
	h.Holder, h.Asked = c.name, time.Now()
	err := c.call("Acquire", func(ctx context.Context, _ *call) (err error) {
		lease, err = locker.Acquire(ctx, h.Name, opts...)
		return err
	})
	if err != nil {
		return
	}
	c.note(granted)
	h.begin(lease)
	if inner, err := locker.TryAcquire(lease.Context(), h.Name, append(opts, lock.Reentrant())...); err == nil {
		_ = inner.Release(ctx) // which must leave the lock held
	}
	for end := h.Granted.Add(length); h.observe(lease) && time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(min(time.Until(end), 50*time.Millisecond))
	}
	c.drill.sawHold(h)
	_ = c.call("Release", func(ctx context.Context, _ *call) error { return lease.Release(ctx) })
}
