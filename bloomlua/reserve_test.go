package bloomlua_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/redistest"
)

func reservations(t *testing.T, env *redistest.Env) string {
	names, err := keyspace.New(env.Prefix)
	ok(t, err)
	return names.Reserved("ids")
}

func allAre(t *testing.T, f *bloomlua.Filter, want bloomlua.Answer, items ...string) {
	t.Helper()
	answers, err := f.CheckMany(t.Context(), items)
	ok(t, err)
	for i, got := range answers {
		if got != want {
			t.Fatalf("%q is %v; want %v", items[i], got, want)
		}
	}
}

func TestBuildsKeepReservedItemsUntilTheyAreReleased(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		ctx, f, items := t.Context(), open(t, env), numbers(0, 200)
		var releases []func()
		for _, item := range items { // before there is a filter
			release, err := f.Reserve(ctx, item)
			ok(t, err)
			releases = append(releases, release)
		}
		_, err := f.Reserve(ctx, items[0]) // by another writer, who is never done
		ok(t, err)
		for range 2 {
			ok(t, f.Build(ctx, small, nil))
			allAre(t, f, bloomlua.Maybe, items...)
		}

		for _, release := range releases {
			release()
		}
		key := reservations(t, env)
		redistest.Eventually(t, time.Minute, "the releases", func() bool { return env.Admin.HLen(ctx, key).Val() == 1 })
		ok(t, f.Build(ctx, small, nil))
		allAre(t, f, bloomlua.Maybe, items[0])
		allAre(t, f, bloomlua.Absent, items[1:]...)
		if left := env.Admin.PTTL(ctx, key).Val(); left < 23*time.Hour || left > 24*time.Hour {
			t.Errorf("the reservations last another %v", left)
		}
	})
}

func TestAReservationAddsItsItemAtOnceAndEndsWithItsTime(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		ctx, f, key := t.Context(), open(t, env), reservations(t, env)
		ok(t, f.Build(ctx, small, nil))
		_, err := f.Reserve(ctx, "item")
		ok(t, err)
		allAre(t, f, bloomlua.Maybe, "item")

		ok(t, env.Admin.HSet(ctx, key, env.Admin.HKeys(ctx, key).Val()[0], 1).Err())
		ok(t, f.Build(ctx, small, nil))
		allAre(t, f, bloomlua.Absent, "item")
		if env.Admin.Exists(ctx, key).Val() != 0 {
			t.Error("the build left the reservation")
		}
	})
}

func TestABuildRefusesReservationsOfANewerVersion(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		ok(t, env.Admin.HSet(t.Context(), reservations(t, env), "\x02unknown", "layout").Err())
		if err := open(t, env).Build(t.Context(), small, nil); err == nil || !strings.Contains(err.Error(), "newer version") {
			t.Fatalf("got %v", err)
		}
	})
}
