package drill

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

// The Runner waits for any replica for 4 s, and looks once a second.
const pastTheGrace = 6 * time.Second

// The primary's side of a partition that resets connections: its replica leaves
// its list at once, and nobody but the client talks to it.
func TestAPrimaryThatIsCutOffAcknowledgesNothingUntilItIsInTouch(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]testserver.Spec{"sentinel": steadySentinel, "cluster": steadyCluster} {
		t.Run(name, func(t *testing.T) {
			eachOn(t, spec, func(t *testing.T, env *redistest.Env) {
				ctx, servers := t.Context(), env.Deployment
				a := newApp(t, env, defaultTimeout)
				add, primary := a.writes(1)["Add"], a.primaryOf(a.names.Filter("ids")[0])
				succeed(t, "Add", add)

				// One sentinel of three stays on the primary's side.
				replica := must(servers.ReplicasOf(ctx, primary))[0]
				others := slices.DeleteFunc(servers.Nodes(), func(n *testserver.Node) bool { return n == primary || n == replica })
				if sentinels := servers.Sentinels(); len(sentinels) > 0 {
					others = sentinels[1:]
				}
				for _, n := range others {
					check(t, n.Freeze())
				}
				check(t, replica.Kill())
				for start := time.Now(); time.Since(start) < pastTheGrace; {
					wantUnavailable(t, "Add on a primary that is cut off", add())
				}
				if info := primary.Do(ctx, "INFO", "replication").String(); !strings.Contains(info, "connected_slaves:0") {
					t.Fatalf("the primary still lists its replica: %s", info)
				}

				for _, n := range others {
					check(t, n.Thaw())
				}
				succeed(t, "Add, once it is clear that only the replica is gone", add)
			})
		})
	}
}

// Sentinels go on greeting a primary that they have replaced. A plain client stands for one that has missed the switch.
func TestADeposedPrimaryAcknowledgesNothingAlthoughSentinelsGreetIt(t *testing.T) {
	eachOn(t, steadySentinel, func(t *testing.T, env *redistest.Env) {
		ctx, servers := t.Context(), env.Deployment
		old, heir := servers.Nodes()[0], servers.Nodes()[1]
		add := newApp(t, env, defaultTimeout, redistest.Only(old)).writes(1)["Add"]
		succeed(t, "Add", add)

		// It must not be demoted, which would end the test's subject.
		check(t, old.Do(ctx, "ACL", "SETUSER", "default", "-slaveof", "-replicaof").Err())
		check(t, servers.HandOver(ctx, heir))
		for start := time.Now(); time.Since(start) < pastTheGrace; {
			wantUnavailable(t, "Add on a deposed primary", add())
		}
	})
}
