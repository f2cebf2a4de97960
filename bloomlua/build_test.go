package bloomlua_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/internal/redistest"
)

func TestARebuildIsOnlineKeepsAddsAndForgetsDeletedRows(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		builder, other := open(t, env), open(t, env)
		ok(t, builder.Build(t.Context(), small, during(func() {
			expect(t, other, bloomlua.Unknown, "kept")
			ok(t, other.Add(t.Context(), "deleted"))
		}, "kept")))
		expect(t, other, bloomlua.Maybe, "kept", "deleted")

		// Large enough to be uploaded in pieces, with adds before and between them.
		var last bloomlua.Progress
		var added []string
		add := func() {
			added = append(added, "added"+strconv.Itoa(len(added)))
			ok(t, other.Add(t.Context(), added[len(added)-1]))
			expect(t, other, bloomlua.Maybe, append([]string{"deleted"}, added...)...)
		}
		larger := bloomlua.Size{Capacity: 2_500_000, FalsePositiveRate: 0.01}
		ok(t, builder.WithProgress(func(p bloomlua.Progress) { last = p; add() }).
			Build(t.Context(), larger, during(add, append(numbers(0, 70000), "kept")...)))

		expect(t, other, bloomlua.Maybe, slices.Concat(added, numbers(0, 3000), []string{"kept"})...)
		expect(t, other, bloomlua.Absent, "deleted")
		stats, _ := other.Stats(t.Context())
		if stats.Size != larger || last.Items != 70001 || last.Uploaded != last.Bytes || len(env.Keys()) != 1 || len(added) < 10 {
			t.Fatalf("%+v, %+v, %q", stats, last, env.Keys())
		}
		if ttl := env.Admin.PTTL(t.Context(), key(env, "f")).Val(); ttl != -1 {
			t.Fatalf("the filter expires in %v", ttl)
		}
	})
}

func TestAFailedBuildLeavesTheOldFilterAndNothingElse(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f, broken := open(t, env), errors.New("cursor broke")
		ok(t, f.Build(t.Context(), small, each("old")))
		ctx, cancel := context.WithCancel(t.Context())
		for name, fail := range map[string]func() bool{
			"error": func() bool {
				return errors.Is(f.Build(t.Context(), small, func(yield func(string, error) bool) { yield("", broken) }), broken)
			},
			"cancel": func() bool { return errors.Is(f.Build(ctx, small, during(cancel, "new")), context.Canceled) },
			"evicted": func() bool {
				return f.Build(t.Context(), small, during(func() { env.Admin.Del(t.Context(), key(env, "fnext")) }, "new")) != nil
			},
			"panic": func() (panicked bool) {
				defer func() { panicked = recover() != nil }()
				return f.Build(t.Context(), small, during(func() { panic("boom") })) == nil
			},
		} {
			if !fail() {
				t.Fatalf("%s: the build did not fail as it should", name)
			}
			redistest.Eventually(t, 3*time.Second, "the successor to go", func() bool { return len(env.Keys()) == 1 })
			ok(t, f.Add(t.Context(), name))
			expect(t, f, bloomlua.Maybe, "old", name)
			expect(t, f, bloomlua.Absent, "new")
		}
	})
}

func TestOneBuilderAtATimeForAsLongAsItLives(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		t.Parallel()
		link := env.Link()
		dying, rival := open(t, env, redistest.Via(link)), open(t, env)
		err := dying.Build(t.Context(), small, during(func() {
			time.Sleep(5500 * time.Millisecond) // past its first lease
			if err := rival.Build(t.Context(), small, nil); !errors.Is(err, bloomlua.ErrBuilding) {
				t.Fatalf("got %v", err)
			}
			link.Refuse()
			ok(t, rival.Ensure(t.Context(), small, each("rival")))
			link.Heal()
		}, "late"))
		if err == nil {
			t.Fatal("a builder that lost its lease finished")
		}
		expect(t, rival, bloomlua.Maybe, "rival")
		expect(t, rival, bloomlua.Absent, "late")
	})
}

// beginBuild leaves a build of items waiting in its scan, until finish is called.
func beginBuild(t *testing.T, f *bloomlua.Filter, items ...string) (finish func() error) {
	t.Helper()
	scanning, resume, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		outcome <- f.Build(t.Context(), small, during(func() { close(scanning); <-resume }, items...))
	}()
	select {
	case <-scanning:
	case err := <-outcome:
		t.Fatalf("the build did not begin: %v", err)
	}
	finish = sync.OnceValue(func() error { close(resume); return <-outcome })
	t.Cleanup(func() { _ = finish() })
	return finish
}

func TestABuilderThatWasReplacedLeavesItsRivalsWorkAlone(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f, rival := open(t, env), open(t, env)
		var finishRival func() error
		replace := func() {
			ok(t, env.Admin.Del(t.Context(), key(env, "fnext")).Err())
			finishRival = beginBuild(t, rival, "row")
		}
		for step, build := range map[string]func() error{
			"upload": func() error { return f.Build(t.Context(), small, during(replace, "late")) },
			"switch": func() error {
				return f.WithProgress(func(bloomlua.Progress) { replace() }).Build(t.Context(), small, each("late"))
			},
		} {
			t.Log("replaced before its", step)
			ok(t, f.Build(t.Context(), small, each("row")))
			if build() == nil {
				t.Fatal("the build succeeded")
			}
			expect(t, f, bloomlua.Maybe, "row")
			ok(t, finishRival())
			expect(t, f, bloomlua.Maybe, "row")
			expect(t, f, bloomlua.Absent, "late")
		}
	})
}

func TestDropEndsABuild(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f := open(t, env)
		ok(t, f.Build(t.Context(), small, nil))
		if err := f.Build(t.Context(), small, during(func() { ok(t, f.Drop(t.Context())) }, "x")); err == nil || len(env.Keys()) > 0 {
			t.Fatal(err, env.Keys())
		}
	})
}

func TestEnsureBuildsOnceForAFleetAndAgainOnlyToGrow(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		var builds atomic.Int32
		items := during(func() { builds.Add(1) }, "x")
		var fleet sync.WaitGroup
		for range 8 {
			f := open(t, env)
			fleet.Go(func() {
				err := f.Ensure(t.Context(), small, items)
				if answer, _ := f.Check(t.Context(), "x"); err != nil || answer != bloomlua.Maybe {
					t.Error(answer, err)
				}
			})
		}
		fleet.Wait()
		f := open(t, env)
		ok(t, f.Ensure(t.Context(), bloomlua.Size{Capacity: 10}, items))
		before := builds.Load()
		ok(t, f.Ensure(t.Context(), bloomlua.Size{Capacity: 2000}, items))
		if before != 1 || builds.Load() != 2 {
			t.Fatalf("%d builds, then %d", before, builds.Load())
		}
	})
}

func TestEnsureWaitsForABuildUnderWayAndUsesIt(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		f := open(t, env, redistest.Via(link))
		finish := beginBuild(t, open(t, env), "first")
		outcome := make(chan error, 1)
		go func() { outcome <- f.Ensure(t.Context(), small, each("second")) }()
		redistest.Eventually(t, time.Minute, "Ensure to ask again", func() bool {
			if len(outcome) > 0 {
				t.Fatalf("Ensure gave %v before the build ended", <-outcome)
			}
			return link.Count(":@fnext:") >= 3
		})
		ok(t, finish())
		ok(t, <-outcome)
		expect(t, f, bloomlua.Maybe, "first")
		expect(t, f, bloomlua.Absent, "second")
	})
}

func TestEnsureReplacesAFilterThatIsNotExactEnough(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f := open(t, env)
		ok(t, f.Build(t.Context(), bloomlua.Size{Capacity: 2 * small.Capacity, FalsePositiveRate: 0.01}, nil))
		ok(t, f.Ensure(t.Context(), small, each()))
		if stats, err := f.Stats(t.Context()); stats.Size != small || err != nil {
			t.Fatalf("got %+v, %v; want %+v", stats.Size, err, small)
		}
	})
}

func TestEachStepOfABuildSurvivesALostReply(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		f := open(t, env, redistest.Via(link))
		drops := []interface{ Fired() bool }{link.DropReply(":@fnext:")}
		drop := func() { drops = append(drops, link.DropReply(":@fnext:")) }
		ok(t, f.WithProgress(func(bloomlua.Progress) { drop() }).Build(t.Context(), small, during(drop, "x")))
		expect(t, f, bloomlua.Maybe, "x")
		for i, d := range drops {
			if !d.Fired() || len(drops) != 3 {
				t.Fatalf("reply %d of %d was not lost", i, len(drops))
			}
		}
	})
}

func TestABuildRidesOutAServerThatPauses(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		f := open(t, env, redistest.Via(link))
		ok(t, f.Build(t.Context(), small, during(func() {
			link.Refuse()
			time.AfterFunc(time.Second, link.Heal)
		}, "x")))
		expect(t, f, bloomlua.Maybe, "x")
	})
}

// A world is a table of rows and the processes that keep a filter of them.
type world struct {
	env     *redistest.Env
	filters []*bloomlua.Filter
	rows    map[string]bool
	next    int
	absents int
}

// act does some random things, and after each checks that no row is denied.
func (w *world) act(t *rapid.T, building bool) {
	ctx := context.Background()
	for range rapid.IntRange(0, 5).Draw(t, "steps") {
		f := rapid.SampledFrom(w.filters).Draw(t, "process")
		switch rapid.SampledFrom([]string{"insert", "insert", "delete", "evict", "evict successor", "drop", "build", "build"}).Draw(t, "step") {
		case "insert":
			row := strconv.Itoa(w.next)
			w.next, w.rows[row] = w.next+1, true
			ok(t, f.Add(ctx, row))
		case "delete":
			delete(w.rows, strconv.Itoa(rapid.IntRange(0, w.next).Draw(t, "row")))
		case "evict":
			w.env.Admin.Del(ctx, key(w.env, "f"))
		case "evict successor":
			w.env.Admin.Del(ctx, key(w.env, "fnext"))
		case "drop":
			ok(t, f.Drop(ctx))
		case "build":
			w.build(t, f, building)
		}
		answers, err := f.CheckMany(ctx, append(slices.Collect(maps.Keys(w.rows)), "no row"))
		ok(t, err)
		if i := slices.Index(answers, bloomlua.Absent); i >= 0 && i < len(w.rows) {
			t.Fatalf("a row is denied")
		} else if i >= 0 {
			w.absents++
		}
	}
}

// build may fail, since the world goes on around it.
func (w *world) build(t *rapid.T, f *bloomlua.Filter, nested bool) {
	meanwhile := func() {
		if !nested {
			w.act(t, true)
		}
	}
	size := bloomlua.Size{Capacity: rapid.Uint64Range(1, 5000).Draw(t, "capacity")}
	_ = f.WithProgress(func(bloomlua.Progress) { meanwhile() }).Build(context.Background(), size, func(yield func(string, error) bool) {
		during(meanwhile, slices.Collect(maps.Keys(w.rows))...)(yield)
	})
}

func TestNoRowIsDeniedUnderAnyInterleaving(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		ok(t, seed.Set("1"))
	}
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		w := &world{env: env, filters: []*bloomlua.Filter{open(t, env), open(t, env)}}
		rapid.Check(t, func(t *rapid.T) {
			ok(t, w.filters[0].Drop(context.Background()))
			w.rows, w.next = map[string]bool{}, 0
			w.build(t, w.filters[0], false)
			w.act(t, false)
		})
		if w.absents == 0 {
			t.Fatal("the filter was never ready")
		}
	})
}
