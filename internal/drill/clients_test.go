package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

// These do not fail over because the machine is busy.
var (
	steadyCluster  = testserver.Spec{Topology: testserver.Cluster, Replicas: 1, Steady: true}
	steadySentinel = testserver.Spec{Topology: testserver.Sentinel, Steady: true}
)

func TestNoReadGoesToAReplicaOrAClientSideCache(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]testserver.Spec{"standalone": replicated, "sentinel": steadySentinel, "cluster": steadyCluster} {
		t.Run(name, func(t *testing.T) {
			eachOn(t, spec, func(t *testing.T, env *redistest.Env) {
				// On Sentinel, ReadReplicas makes go-redis use NewFailoverClusterClient.
				for i, opt := range []redistest.Option{redistest.ReadReplicas(), redistest.ClientCache()} {
					a := newApp(t, env, opt)
					for id := range 4 {
						a.exercise(10*i + 2*id)
					}
					primary := a.primaryOf(a.entryKey(10 * i))
					check(t, primary.Do(t.Context(), "CONFIG", "RESETSTAT").Err())
					for range 20 {
						check(t, a.hit(10*i))
					}
					if stats := primary.Do(t.Context(), "INFO", "commandstats").String(); !strings.Contains(stats, "cmdstat_get:calls=20,") {
						t.Errorf("the primary did not serve all 20 reads: %s", stats)
					}
				}
			})
		})
	}
}

// A planned failover breaks no connection, and the old primary goes on answering.
func TestWritesFollowAPlannedFailover(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]testserver.Spec{"sentinel": steadySentinel, "cluster": steadyCluster} {
		t.Run(name, func(t *testing.T) {
			eachOn(t, spec, func(t *testing.T, env *redistest.Env) {
				ctx, stalls, servers := t.Context(), watchStalls(t), env.Deployment
				apps := []*app{newApp(t, env, defaultTimeout), newApp(t, env, defaultTimeout, redistest.ReadReplicas())}
				key := apps[0].entryKey(1)
				heir := must(servers.ReplicasOf(ctx, apps[0].primaryOf(key)))[0]
				check(t, servers.HandOver(ctx, heir))

				start := time.Now()
				for _, a := range apps {
					redistest.Eventually(t, patience, "a write to reach the new primary", func() bool {
						check(t, heir.Do(ctx, "DEL", key).Err())
						return a.cache.Set(ctx, 1, 1) == nil && must(heir.Do(ctx, "EXISTS", key).Bool())
					})
				}
				stalls.bound(t, "following the failover", since(start), recoveryBound)
			})
		})
	}
}
