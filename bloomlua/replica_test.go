package bloomlua_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

func timeout(d time.Duration) redistest.Option {
	return redistest.With(func(o *redislua.Options) { o.Timeout = d })
}

// If the replica were promoted, its copy of the filter would deny the item. That
// holds too when the primary has lost the filter, and so has nothing to change.
// Only Redis 8 shows that case failing: on 7.0, WAIT covers other clients' writes.
func TestNoAddOrDropIsAcknowledgedWhileAReplicaKeepsTheOldFilter(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{Replicas: 1}, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		ctx, replica := t.Context(), env.Deployment.Nodes()[1]
		patient := open(t, env, timeout(time.Minute))
		ok(t, patient.Build(ctx, small, nil))
		live := key(env, "f")

		// WAIT also covers a connection's earlier writes, so each call has a client of its own.
		hasty := timeout(400 * time.Millisecond)
		unconfirmed := func(what string, err error) {
			t.Helper()
			if !errors.Is(err, redislua.ErrUnavailable) {
				t.Errorf("%s gave %v; want ErrUnavailable", what, err)
			}
		}
		ok(t, replica.Freeze())
		unconfirmed("an add", open(t, env, hasty).Add(ctx, "x"))
		ok(t, env.Admin.Del(ctx, live).Err())
		unconfirmed("an add after an eviction", open(t, env, hasty).Add(ctx, "x"))
		unconfirmed("a drop after an eviction", open(t, env, hasty).Drop(ctx))

		ok(t, replica.Thaw())
		ok(t, patient.Add(ctx, "x"))
		if n, err := replica.Do(ctx, "EXISTS", live).Int(); n != 0 || err != nil {
			t.Fatalf("the add was acknowledged, and the replica has %d filters, %v", n, err)
		}
	})
}
