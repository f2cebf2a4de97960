package lock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
)

func TestAWaiterThatIsPausedPastItsHandOverWaitsForAnother(t *testing.T) {
	each(t, func(t *testing.T, env *redistest.Env) {
		var paused atomic.Bool
		a, b := start(t, env), linked(t, env, longTTL, redistest.With(func(o *redislua.Options) {
			o.OnEvent = func(_ context.Context, e event.Event) {
				if e.Kind == event.LockWait && !paused.Swap(true) { // between the grant and the return
					time.Sleep(time.Second)
				}
			}
		}))
		lease := a.take(name)
		waiter := b.queue(name)
		b.awaitSubscription()
		release(t, lease)
		lease = waiter.granted()
		a.refused(name)
		release(t, lease)
	})
}
