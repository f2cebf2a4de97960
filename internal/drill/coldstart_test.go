package drill

import (
	"slices"
	"testing"

	"github.com/redislua/redislua/internal/redistest"
)

func TestARunnerStartsWhileAShardIsDead(t *testing.T) {
	eachOn(t, cluster, func(t *testing.T, env *redistest.Env) {
		a, keys := newApp(t, env), spell(sequence(0, 8))
		for _, shard := range env.Deployment.Nodes() {
			key := keys[slices.IndexFunc(keys, func(key string) bool { return a.primaryOf(key) != shard })]
			unused := env.Runner(defaultTimeout)
			check(t, shard.Kill())
			succeed(t, "reaching a healthy shard", func() error {
				_, err := unused.Run(t.Context(), echo, []string{key})
				return err
			})
			check(t, shard.Restart(t.Context()))
		}
	})
}
