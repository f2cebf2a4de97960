package redislua_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/internal/wire"
	"github.com/redislua/redislua/lock"
)

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want an error that says %q", err, want)
	}
}

func TestAPlainClientOnAClusterIsToldSo(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{Topology: testserver.Cluster}, func(t *testing.T, env *redistest.Env) {
		r := env.Runner(redistest.Only(env.Deployment.Nodes()[0]))
		expectFindings(t, r, "use a Cluster client")
		locker := must(lock.New(r, lock.Config{}))
		var err error
		for i := 0; err == nil && i < 100; i++ {
			_, err = locker.Inspect(t.Context(), fmt.Sprint(i))
		}
		says(t, err, "use a Cluster client")
	})
}

func TestAPlainClientOnASentinelIsToldSo(t *testing.T) {
	t.Parallel()
	redistest.EachOn(t, testserver.Spec{Topology: testserver.Sentinel, Steady: true}, func(t *testing.T, env *redistest.Env) {
		expectFindings(t, env.Runner(redistest.Only(env.Deployment.Sentinels()[0])), "is a sentinel")
	})
}

// slowToFail takes its time to report a refused connection, as go-redis does.
type slowToFail struct {
	redislua.Driver
	takes time.Duration
}

func (d slowToFail) Send(ctx context.Context, addr string, commands []wire.Command) {
	d.Driver.Send(ctx, addr, commands)
	select {
	case <-time.After(d.takes):
	case <-ctx.Done():
	}
}

func TestARefusedConnectionIsNamedEvenIfTheClientIsSlowToReportIt(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		link := env.Link()
		d := env.Driver(redistest.Via(link))
		link.Refuse()
		send(d, "", "k", time.Minute, "PING") // uses up a connection that the client had made
		r := must(redislua.New(slowToFail{d, 5 * time.Second}, redislua.Options{Timeout: 10 * time.Second}))
		defer r.Close()
		_, err := r.Run(t.Context(), redislua.NewScript("any", "return 1"), nil)
		if says(t, err, "refused"); !errors.Is(err, redislua.ErrUnavailable) {
			t.Errorf("got %v; want ErrUnavailable", err)
		}
	})
}

func TestInputThatWouldGiveWrongAnswersIsRefused(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		says(t, must(bloomlua.New(r, "ids")).Ensure(t.Context(), bloomlua.Size{Capacity: 10}, nil), "items are nil")
		says(t, must(lock.New(r, lock.Config{})).Once(t.Context(), "", time.Hour, func(context.Context) error { return nil }), "id is empty")
		if keys := env.Keys(); len(keys) > 0 {
			t.Errorf("left %q", keys)
		}
	})
}

func TestAScriptWithANilOptionIsNotRun(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r, keys := env.Runner(), []string{env.Prefix + "counter"}
		const source = "return redis.call('INCR', KEYS[1])"
		bad, good := redislua.NewScript("bad", source, nil), redislua.NewScript("good", source)
		_, err := r.Run(t.Context(), bad, keys)
		says(t, err, "ScriptOption is nil")
		results := r.RunMany(t.Context(), []redislua.Call{{Script: bad, Keys: keys}, {Script: good, Keys: keys}})
		says(t, results[0].Err, "ScriptOption is nil")
		if n, err := results[1].Reply.Int(); n != 1 || err != nil {
			t.Errorf("the other call got %d, %v; want 1", n, errors.Join(results[1].Err, err))
		}
	})
}
