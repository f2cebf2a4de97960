package lock_test

import (
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

func TestInspectShowsHoldersWaitersAndTimeLeft(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		p := start(t, env, steady)
		free := p.state(name)
		equal(t, "parties of a free lock", len(free.Holders)+len(free.Waiters)+free.Waiting, 0)
		equal(t, "keys", len(env.Keys()), 0)

		began := time.Now()
		older, newer := p.take(name, lock.Segments(2, 0)), p.take(name, lock.Segments(2))
		writer := p.queue(name)
		p.queue(name, lock.Shared())
		state := p.state(name)
		equal(t, "holders", len(state.Holders), 2)
		for i, lease := range []*lock.Lease{newer, older} {
			got := state.Holders[i]
			wantLeft(t, got, longTTL, began)
			equal(t, "a holder", got, lock.Party{Owner: lease.Owner(), Segmented: true, Fence: lease.Fence(), Segment: i, Left: got.Left})
		}
		equal(t, "waiters", len(state.Waiters), 2)
		release(t, older, newer)
		equal(t, "the first waiter", state.Waiters[0], lock.Party{Owner: writer.granted().Owner()})
		equal(t, "the second waiter reads", state.Waiters[1].Shared, true)
	})
}
