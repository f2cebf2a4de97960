package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

// opener opens one more client of a contender.
type opener[C, T any] func(config C) (T, error)

// workloadFunc sets up a row's work for one contender.
type workloadFunc[C, T any] func(ctx context.Context, env *contender.Env, open opener[C, T]) (row.Workload, error)

// newRow gives each contender the same work.
func newRow[C, T any](name string, contenders []contender.Of[C, T], workload workloadFunc[C, T]) row.Row {
	r := row.Row{Name: name}
	for _, c := range contenders {
		open := func(ctx context.Context, env *contender.Env) (row.Workload, error) {
			return workload(ctx, env, func(config C) (T, error) { return c.Open(ctx, env, config) })
		}
		r.Entrants = append(r.Entrants, row.Entrant{Identity: c.Identity, Open: open})
	}
	return r
}

// several opens n clients, as n processes would have.
func (open opener[C, T]) several(n int, config C) ([]T, error) {
	clients := make([]T, n)
	for i := range clients {
		var err error
		if clients[i], err = open(config); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// shape is how a row calls: from how many goroutines, and with how many items at once.
type shape struct {
	callers int
	batch   int // 1 uses the call for a single item
}

func by(callers int) shape { return shape{callers: callers, batch: 1} }

func batchOf(length int) shape { return shape{callers: 1, batch: length} }

func (s shape) String() string {
	if s.batch == 1 {
		return fmt.Sprintf("c%d", s.callers)
	}
	return fmt.Sprintf("batch%d/c%d", s.batch, s.callers)
}

// load returns a load whose op is given a batch of consecutive names, starting at the index that first picks.
func (s shape) load(list names, first func(*measure.Caller) int, op func(context.Context, []string) error) measure.Load {
	buffers := batches(s.callers, s.batch)
	return measure.Load{Callers: s.callers, Items: s.batch, Op: func(ctx context.Context, c *measure.Caller) error {
		return op(ctx, list.fill(buffers[c.ID], first(c)))
	}}
}

// loadOnce is a load that uses no name twice in a run. The first names of the list are always used.
func (s shape) loadOnce(list names, op func(context.Context, []string) error) measure.Load {
	load := s.load(list, func(c *measure.Caller) int { return c.Serial() * s.batch }, op)
	load.MaxCalls = list.count() / s.batch
	return load
}

const (
	setUpCallers = 128
	setUpLimit   = time.Minute
)

// forEach does untimed work for the indexes below n, in parallel.
func forEach(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	op := func(ctx context.Context, c *measure.Caller) error {
		if c.Serial() >= n {
			return nil
		}
		return do(ctx, c.Serial())
	}
	return measure.Load{Op: op, Callers: setUpCallers, MaxCalls: n + setUpCallers}.Drive(ctx, setUpLimit)
}
