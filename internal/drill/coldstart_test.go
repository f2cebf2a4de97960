package drill

import (
	"slices"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
)

func TestARunnerStartsWhileAShardIsLost(t *testing.T) {
	eachOutage(t, cluster, func(t *testing.T, env *redistest.Env, o outage) {
		stalls, a, keys := watchStalls(t), newApp(t, env), spell(sequence(0, 8))
		for _, shard := range env.Deployment.Nodes() {
			key := keys[slices.IndexFunc(keys, func(key string) bool { return a.primaryOf(key) != shard })]
			// Several, since a client picks at random which node to ask first.
			unused := make([]*redislua.Runner, 4)
			for i := range unused {
				unused[i] = env.Runner(defaultTimeout)
			}
			check(t, o.begin(shard))
			for _, r := range unused {
				start := time.Now()
				succeed(t, "reaching a healthy shard", func() error {
					_, err := r.Run(t.Context(), echo, []string{key})
					return err
				})
				stalls.bound(t, "reaching a healthy shard", since(start), recoveryBound)
			}
			check(t, o.end(shard, t.Context()))
			check(t, env.Deployment.WaitReady(t.Context())) // a restarted primary serves nothing for 2 s
		}
	})
}
