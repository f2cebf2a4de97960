package drill

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/internal/wire"
	"github.com/redislua/redislua/lock"
)

// The Runner looks once a second, and would have heard the sentinels within 4 s.
const pastTheGrace = 7 * time.Second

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

// A switchable is a client that is told of a new primary.
type switchable struct {
	redislua.Driver
	heir     redislua.Driver
	switched atomic.Bool
}

func (s *switchable) Send(ctx context.Context, addr string, commands []wire.Command) {
	if s.switched.Load() {
		s.heir.Send(ctx, addr, commands)
	} else {
		s.Driver.Send(ctx, addr, commands)
	}
}

func TestANewPrimaryWithoutReplicasDoesNotExcuseTheOldOnesWAIT(t *testing.T) {
	eachOn(t, testserver.Spec{Replicas: 2}, func(t *testing.T, env *redistest.Env) {
		ctx, link, nodes := t.Context(), env.Link(), env.Deployment.Nodes()
		old, lagging, heir := nodes[0], nodes[1], nodes[2]
		check(t, heir.Do(ctx, "REPLICAOF", "NO", "ONE").Err())
		check(t, lagging.Freeze())
		client := &switchable{Driver: env.Driver(redistest.Only(old), redistest.Via(link)), heir: env.Driver(redistest.Only(heir))}
		runner := must(redislua.New(client, redislua.Options{Timeout: 5 * time.Second, Logger: slog.New(slog.DiscardHandler)}))
		defer runner.Close()

		acquired := make(chan error, 1)
		go func() {
			_, err := must(lock.New(runner, lock.Config{TTL: time.Hour})).TryAcquire(ctx, "door")
			acquired <- err
		}()
		redistest.Eventually(t, patience, "a WAIT", func() bool { return link.Count("wait ") > 0 || len(acquired) > 0 })
		client.switched.Store(true)
		redistest.Eventually(t, patience, "the acquire to end", func() bool {
			_ = ping(ctx, runner) // so that it learns about the new primary
			return len(acquired) > 0
		})
		if <-acquired == nil && !must(heir.Do(ctx, "EXISTS", names.Lock("door")).Bool()) {
			t.Error("a lock was granted that only the old primary has")
		}
	})
}
