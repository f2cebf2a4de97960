package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

type mode int

const (
	free mode = iota
	writing
	reading
	inSegment
)

// A move takes one client from one mode to another.
type move struct {
	from, to mode
	segment  int
	fence    uint64
}

type modelState struct {
	writers, readers int
	segments         [3]int
	highest, written uint64 // the highest fence, and the last writer's
}

func (s *modelState) count(m mode, segment, change int) {
	switch m {
	case writing:
		s.writers += change
	case reading:
		s.readers += change
	case inSegment:
		s.segments[segment] += change
	}
}

var lockModel = porcupine.Model{
	Init: func() any { return modelState{} },
	Step: func(state, input, _ any) (bool, any) {
		s, m := state.(modelState), input.(move)
		s.count(m.from, m.segment, -1)
		s.count(m.to, m.segment, 1)
		if m.from == free {
			if m.fence <= s.written || m.to == writing && m.fence <= s.highest {
				return false, s
			}
			if s.highest = max(s.highest, m.fence); m.to == writing {
				s.written = m.fence
			}
		}
		fullest := slices.Max(s.segments[:])
		return s.writers+min(s.readers, 1)+fullest <= 1, s
	},
}

// A client records what it believed, and when.
type client struct {
	*process
	random  *rand.Rand
	history []porcupine.Operation
}

func (c *client) record(m move, since mono.Time) {
	c.history = append(c.history, porcupine.Operation{Input: m, Call: int64(since), Return: int64(mono.Now())})
}

// turn acquires in some mode, perhaps re-enters or downgrades, and releases.
func (c *client) turn(ctx context.Context) error {
	m := writing + mode(c.random.IntN(3))
	opts := map[mode][]lock.Option{reading: {lock.Shared()}, inSegment: {lock.Segments(3, c.random.IntN(3))}}[m]
	wait := []time.Duration{0, 3 * time.Millisecond, patience, patience}[c.random.IntN(4)]
	called := mono.Now()
	lease, err := c.Acquire(ctx, name, append(opts, lock.WaitAtMost(wait))...)
	if err != nil {
		if wait < patience && errors.Is(err, lock.ErrNotAcquired) || errors.Is(err, redislua.ErrUnavailable) || errors.Is(err, lock.ErrLost) {
			return nil
		}
		return err
	}
	segment := lease.Segment()
	c.record(move{free, m, segment, lease.Fence()}, called)

	// The client holds the lock at least until the last moment at which it found its lease valid.
	valid := called
	work := func() {
		time.Sleep(time.Duration(c.random.IntN(3000)) * time.Microsecond)
		if now := mono.Now(); lease.Context().Err() == nil {
			valid = now
		}
	}
	work()
	if c.random.IntN(3) == 0 {
		if inner, err := c.Acquire(lease.Context(), name, append(opts, lock.Reentrant())...); err == nil {
			_ = lease.Release(ctx) // a loss shows in the inner lease too
			lease = inner
			work()
		}
	}
	if m == writing && c.random.IntN(2) == 0 {
		if reader, err := lease.Downgrade(ctx); err == nil {
			c.record(move{from: writing, to: reading}, valid)
			lease, m = reader, reading
			work()
		}
	}
	_ = lease.Release(ctx) // whatever it says, the client no longer holds the lock
	c.record(move{from: m, segment: segment}, valid)
	return nil
}

func TestMixedModesAreLinearizableUnderLostRepliesAndMessages(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		var clients []*client
		for seed := range uint64(3) {
			p := linked(t, env, 3*time.Second)
			p.link.DropReplies(0.05, seed)
			p.link.DropMessages(seed == 0)
			for i := range uint64(3) {
				clients = append(clients, &client{process: p, random: rand.New(rand.NewPCG(seed, i))})
			}
		}
		group, ctx := errgroup.WithContext(t.Context())
		for _, c := range clients {
			group.Go(func() (err error) {
				for turns := 0; turns < 20 && err == nil; turns++ {
					err = c.turn(ctx)
				}
				return err
			})
		}
		must(t, group.Wait())

		var history []porcupine.Operation
		for _, c := range clients {
			history = append(history, c.history...)
		}
		if len(history) < 50 {
			t.Fatalf("only %d operations succeeded", len(history))
		}
		equal(t, "the verdict", porcupine.CheckOperationsTimeout(lockModel, history, time.Minute), porcupine.Ok)
		awaitNoKeys(t, env)
	})
}
