// Package redistest runs a behaviour test on both drivers, against real Redis.
//
// A package that uses it has
//
//	func TestMain(m *testing.M) { redistest.Main(m) }
//
// Each and EachAlone use one server, or a Cluster of three primaries when
// REDISLUA_TOPOLOGY=cluster. Package testserver says where servers come from.
package redistest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/redislua/redislua/internal/testserver"
)

const topologyEnv = "REDISLUA_TOPOLOGY"

// Main runs the tests, stops the servers, fails if a goroutine is left, and exits.
func Main(m *testing.M) {
	logging.Disable()
	code := m.Run()
	testserver.Shutdown()
	if code == 0 {
		if err := findLeaks(); err != nil {
			fmt.Fprintln(os.Stderr, "redistest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// findLeaks is more patient than goleak, because both clients have goroutines
// that notice Close only after a sleep of a second or so.
func findLeaks() error {
	deadline := time.Now().Add(30 * time.Second)
	for {
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// shared is the deployment of Each. It lasts until Main's Shutdown.
var shared = sync.OnceValues(func() (*testserver.Deployment, error) {
	spec, err := defaultSpec()
	if err != nil {
		return nil, err
	}
	return testserver.Start(context.Background(), spec)
})

func defaultSpec() (testserver.Spec, error) {
	switch topology := os.Getenv(topologyEnv); topology {
	case "", "standalone":
		return testserver.Spec{}, nil
	case "cluster":
		return testserver.Spec{Topology: testserver.Cluster}, nil
	default:
		return testserver.Spec{}, fmt.Errorf("%s=%q: want standalone or cluster", topologyEnv, topology)
	}
}

// Each runs fn as the subtests "goredis" and "rueidis", on the deployment that
// the whole test binary shares. fn may call t.Parallel.
func Each(t *testing.T, fn func(t *testing.T, env *Env)) {
	t.Helper()
	eachClient(t, fn, func(*testing.T) (*testserver.Deployment, error) { return shared() })
}

// EachAlone is Each with a deployment for each subtest, which is free to flush,
// freeze or reconfigure it.
func EachAlone(t *testing.T, fn func(t *testing.T, env *Env)) {
	t.Helper()
	spec, err := defaultSpec()
	if err != nil {
		t.Fatal(err)
	}
	EachOn(t, spec, fn)
}

// EachOn is EachAlone with the deployment spelled out.
func EachOn(t *testing.T, spec testserver.Spec, fn func(t *testing.T, env *Env)) {
	t.Helper()
	eachClient(t, fn, func(t *testing.T) (*testserver.Deployment, error) {
		d, err := testserver.Start(t.Context(), spec)
		if err == nil {
			t.Cleanup(d.Stop)
		}
		return d, err
	})
}

func eachClient(t *testing.T, fn func(*testing.T, *Env), deploy func(*testing.T) (*testserver.Deployment, error)) {
	t.Helper()
	for _, client := range []string{GoRedis, Rueidis} {
		t.Run(client, func(t *testing.T) {
			d, err := deploy(t)
			if err != nil {
				t.Fatal(err)
			}
			fn(t, newEnv(t, client, d))
		})
	}
}

// Eventually polls cond, and fails the test unless it holds within timeout.
// what completes "waiting for".
func Eventually(t testing.TB, timeout time.Duration, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for {
		// Read the clock first, so that a pause of this process earns one more try.
		late := time.Now().After(deadline)
		if cond() {
			return
		}
		if late {
			t.Fatalf("timed out after %v waiting for %s", timeout, what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
