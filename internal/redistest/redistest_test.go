package redistest_test

import (
	"slices"
	"testing"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

func TestMain(m *testing.M) { redistest.Main(m) }

var touch = redislua.NewScript("touch", `return redis.call('INCR', KEYS[1])`)

func TestSubtestsSeeOnlyTheirOwnKeys(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		want := []string{env.Prefix + ":a", env.Prefix + ":b", env.Prefix + ":c"}
		for _, key := range want {
			if err := env.Admin.Set(t.Context(), key, 1, 0).Err(); err != nil {
				t.Fatal(err)
			}
		}
		if got := env.Keys(); !slices.Equal(got, want) {
			t.Fatalf("Keys() = %v, want %v", got, want)
		}
	})
}

func TestEveryOptionConnectsOnEveryTopology(t *testing.T) {
	topologies := map[string]testserver.Topology{
		"standalone": testserver.Standalone, "sentinel": testserver.Sentinel, "cluster": testserver.Cluster,
	}
	for name, topology := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := testserver.Spec{Topology: topology, Replicas: 1, Password: "secret", TLS: true, Steady: true}
			redistest.EachOn(t, spec, func(t *testing.T, env *redistest.Env) {
				env.OnPrimaries("ACL", "SETUSER", "shop", "on", ">other", "~*", "&*", "+@all")
				link := env.Link()
				options := map[string]redistest.Option{
					"With":         redistest.With(func(o *redislua.Options) { o.Prefix = "other" }),
					"Via":          redistest.Via(link),
					"RESP2":        redistest.RESP2(),
					"User":         redistest.User("shop", "other"),
					"ReadReplicas": redistest.ReadReplicas(),
					"ClientCache":  redistest.ClientCache(),
				}
				if topology == testserver.Cluster && env.Client == redistest.Rueidis {
					// The link does the TLS, so from Redis 8 on rueidis would ask for each node's plain port, which is 0.
					delete(options, "Via")
				}
				for name, option := range options {
					if _, err := env.Runner(option).Run(t.Context(), touch, []string{env.Prefix + name}); err != nil {
						t.Errorf("%s: %v", name, err)
					}
				}
				if options["Via"] != nil && link.Count(env.Prefix+"Via") == 0 {
					t.Error("the link carried no script")
				}
			})
		})
	}
}
