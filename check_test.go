package redislua_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectFindings(t *testing.T, r *redislua.Runner, wanted ...string) {
	t.Helper()
	findings, err := r.Check(t.Context())
	if err != nil || len(findings) != len(wanted) {
		t.Fatalf("found %v, %v; want %q", findings, err, wanted)
	}
	for i, want := range wanted {
		if !strings.Contains(findings[i].String(), want) || findings[i].Fix == "" {
			t.Errorf("found %q; want %q", findings[i], want)
		}
	}
}

func TestCheckReportsRiskySettings(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{Replicas: 1}, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		set := func(name, value string) { env.OnPrimaries("CONFIG", "SET", name, value) }
		expectFindings(t, r)
		expectFindings(t, env.Runner(redistest.With(func(o *redislua.Options) { o.NoReplicaWait = true })), "NoReplicaWait")

		set("maxmemory-policy", "volatile-lru")
		expectFindings(t, r) // without a limit nothing is evicted
		set("maxmemory", "1gb")
		set("save", "3600 1")
		expectFindings(t, r, "volatile-lru", "snapshots alone")
		set("maxmemory-policy", "noeviction")
		set("appendonly", "yes")
		expectFindings(t, r, "appendfsync everysec")
		set("appendfsync", "always")
		expectFindings(t, r)
		if keys := env.Keys(); len(keys) > 0 {
			t.Errorf("Check left %q", keys)
		}
	})
}

// restricted returns a Runner whose user has the documented ACL, and then the further rules.
func restricted(t *testing.T, env *redistest.Env, rules ...string) *redislua.Runner {
	acl := strings.ReplaceAll(codeBlocks(t, "docs/production.md", "acl")[0], "redislua", env.Prefix)
	user := rand.Text()
	command := []any{"ACL", "SETUSER", user, "on", ">secret", "resetchannels"}
	for _, rule := range append(strings.Fields(acl), rules...) {
		command = append(command, rule)
	}
	for _, node := range env.Deployment.Nodes() { // a Cluster client may ask a replica for the slots
		must(node.Do(t.Context(), command...).Result())
	}
	return env.Runner(redistest.User(user, "secret"))
}

func TestCheckNamesWhatTheACLLacks(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		expectFindings(t, restricted(t, env, "+config|get"))
		expectFindings(t, restricted(t, env), "CONFIG GET")
		expectFindings(t, restricted(t, env, "+config|get", "-time", "-hdel"), "grant +time +hdel and")
		for _, rule := range []string{"resetchannels", "-subscribe", "-publish"} {
			expectFindings(t, restricted(t, env, "+config|get", rule), "pub/sub")
		}

		// Every command that a script calls is one that Check tries.
		calls := regexp.MustCompile(`call\('([A-Z]+)'`)
		rules := map[string]bool{}
		for _, file := range must(fs.Glob(redislua.Lua(), "*.lua")) {
			for _, call := range calls.FindAllStringSubmatch(string(must(fs.ReadFile(redislua.Lua(), file))), -1) {
				rules[strings.ToLower(call[1])] = true
			}
		}
		var denied []string
		for command := range rules {
			denied = append(denied, "-"+command)
		}
		found := fmt.Sprint(must(restricted(t, env, denied...).Check(t.Context())))
		for command := range rules {
			if !strings.Contains(found, "+"+command+" ") {
				t.Errorf("Check does not miss %s: %s", command, found)
			}
		}
	})
}

func TestWithoutINFOWritesFailUntilTheReplicasAreStated(t *testing.T) {
	redistest.EachOn(t, testserver.Spec{}, func(t *testing.T, env *redistest.Env) {
		env.OnPrimaries("ACL", "SETUSER", "blind", "on", ">secret", "~*", "&*", "+@all", "-info")
		user := redistest.User("blind", "secret")
		_, err := must(lock.New(env.Runner(user), lock.Config{})).TryAcquire(t.Context(), "a")
		if err == nil || !strings.Contains(err.Error(), "NoReplicaWait") {
			t.Fatalf("got %v", err)
		}
		exercise(t, env.Runner(user, redistest.With(func(o *redislua.Options) { o.NoReplicaWait = true })), "stated")
	})
}

func TestEverythingWorksUnderTheMinimalACLWithAndWithoutPubSub(t *testing.T) {
	t.Parallel()
	for _, spec := range []testserver.Spec{{Password: "admin", TLS: true}, {Topology: testserver.Cluster}} {
		redistest.EachOn(t, spec, func(t *testing.T, env *redistest.Env) {
			exercise(t, restricted(t, env), "minimal")
			exercise(t, restricted(t, env, "-publish", "-subscribe", "resetchannels"), "mute")
		})
	}
}

// exercise uses every script and plain command, with callers that wait for one another.
func exercise(t *testing.T, r *redislua.Runner, name string) {
	ctx := t.Context()
	filter := must(bloomlua.New(r, name))
	locker := must(lock.New(r, lock.Config{}))
	cache := must(getorlock.New(r, getorlock.Config[int, int]{
		Name: name, Filter: filter, FailFast: true, Local: getorlock.LocalConfig{Size: 10},
		Load: func(_ context.Context, key int) (int, error) { return key, nil },
	}))
	err := filter.Build(ctx, bloomlua.Size{Capacity: 10}, func(yield func(string, error) bool) {
		_ = yield("1", filter.Add(ctx, "2")) && yield("3", nil)
	})
	_, updated := cache.Update(ctx, 4, func(context.Context) (int, error) { return 40, nil })
	if err = errors.Join(err, updated, cache.Set(ctx, 5, 50), cache.Invalidate(ctx, 6)); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(must(cache.GetMany(ctx, []int{1, 2, 4, 5, 6, 7}))); got != "map[1:1 2:2 4:40 5:50 6:6]" {
		t.Fatalf("got %s", got)
	}

	turns := 0
	var holders sync.WaitGroup
	var inside sync.Mutex
	for range 10 {
		holders.Go(func() {
			if err := locker.Do(ctx, name, func(context.Context, *lock.Lease) error {
				if !inside.TryLock() {
					return errors.New("two holders")
				}
				defer inside.Unlock()
				time.Sleep(2 * time.Millisecond)
				turns++
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	holders.Wait()
	if stats := must(filter.Stats(ctx)); turns != 10 || !stats.Ready || filter.Drop(ctx) != nil {
		t.Fatalf("%d turns, %+v", turns, stats)
	}
}

func TestCheckFailsWithAWrongPassword(t *testing.T) {
	d := must(testserver.Start(t.Context(), testserver.Spec{Password: "right"}))
	defer d.Stop()
	client := redis.NewClient(&redis.Options{Addr: d.Addrs()[0], Password: "wrong"}) // rueidis would not even start
	defer client.Close()
	r := must(redislua.New(goredisdriver.New(client), redislua.Options{Timeout: time.Minute}))
	defer r.Close()
	if findings, err := r.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "WRONGPASS") {
		t.Fatal(findings, err)
	}
}

func TestCheckNamesWhatTellsWhetherAPrimaryIsCutOff(t *testing.T) {
	t.Parallel()
	for topology, rules := range map[testserver.Topology][]string{
		testserver.Sentinel: {"-pubsub", "resetchannels &test*"},
		testserver.Cluster:  {"-cluster|nodes"},
	} {
		redistest.EachOn(t, testserver.Spec{Topology: topology, Replicas: 1, Steady: true}, func(t *testing.T, env *redistest.Env) {
			for _, rule := range append(rules, "") {
				found := fmt.Sprint(must(restricted(t, env, strings.Fields("+role "+rule)...).Check(t.Context())))
				if strings.Contains(found, "is cut off") != (rule != "") {
					t.Errorf("with the rule %q, found %s", rule, found)
				}
			}
		})
	}
}
