package otelhook_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
	"github.com/redislua/redislua/otelhook"
)

const (
	patience = time.Minute
	loadTime = 20 * time.Millisecond
)

// newCache's loader takes loadTime, and fails for keys that begin with "bad".
func newCache(r *redislua.Runner, local getorlock.LocalConfig) *getorlock.Cache[string, string] {
	return must(getorlock.New(r, getorlock.Config[string, string]{
		Name: "words", Local: local,
		LoadMany: func(_ context.Context, keys []string) (map[string]string, error) {
			time.Sleep(loadTime)
			rows := map[string]string{}
			for _, key := range keys {
				if strings.HasPrefix(key, "bad") {
					return nil, fmt.Errorf("cannot read %s", key)
				}
				rows[key] = strings.ToUpper(key)
			}
			return rows, nil
		},
	}))
}

func TestCacheMetricsAgreeWithStats(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		s, ctx := newSDK(), t.Context()
		cache := newCache(s.runner(env), getorlock.LocalConfig{Size: 10})
		must(cache.GetMany(ctx, []string{"a", "b", "c"}))
		must(newCache(env.Runner(), getorlock.LocalConfig{}).Get(ctx, "d"))
		redistest.Eventually(t, patience, "a local hit", func() bool {
			return must(cache.Lookup(ctx, "d")).Source == getorlock.FromLocal
		})
		if _, err := cache.Get(ctx, "bad"); err == nil {
			t.Fatal("the load did not fail")
		}
		stats := cache.Stats()
		s.expect(t, map[string]int64{
			"redislua.cache.reads{cache=words,result=local}":          int64(stats.LocalHits),
			"redislua.cache.reads{cache=words,result=redis}":          int64(stats.RedisHits),
			"redislua.cache.reads{cache=words,result=miss}":           4,
			"redislua.cache.load.keys{cache=words,outcome=ok}":        3,
			"redislua.cache.load.duration{cache=words,outcome=ok}":    int64(stats.Loads) - 1,
			"redislua.cache.load.duration{cache=words,outcome=error}": 1,
		})
	})
}

func TestBatchesAndOutagesAreCounted(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		s, link := newSDK(), env.Link()
		cache := newCache(s.runner(env, redistest.Via(link)), getorlock.LocalConfig{})
		must(cache.Get(t.Context(), "a"))
		link.Refuse()
		must(cache.Get(t.Context(), "a"))

		s.expect(t, map[string]int64{"redislua.events{event=cache.bypassed,name=words}": 1})
		points := s.points()
		for _, instrument := range []string{"redislua.batch.size", "redislua.batch.duration"} {
			var batches int64
			for name, n := range points {
				if strings.HasPrefix(name, instrument+"{node=") && strings.HasSuffix(name, "outcome=ok}") {
					batches += n
				}
			}
			if batches == 0 {
				t.Errorf("%s has no batch; all points: %v", instrument, points)
			}
		}
	})
}

func TestLockWaitsAreCountedByOutcome(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		s, ctx := newSDK(), t.Context()
		locker := must(lock.New(s.runner(env), lock.Config{TTL: patience}))
		lease := must(locker.Acquire(ctx, "door"))
		if _, err := locker.TryAcquire(ctx, "door"); !errors.Is(err, lock.ErrNotAcquired) {
			t.Fatalf("TryAcquire of a held lock: %v", err)
		}
		check(lease.Release(ctx))
		s.expect(t, map[string]int64{
			"redislua.lock.wait.duration{mode=exclusive,outcome=ok}":      1,
			"redislua.lock.wait.duration{mode=exclusive,outcome=refused}": 1,
		})
		if spans := s.spans.Ended(); len(spans) != 0 {
			t.Errorf("a caller without a span got %d", len(spans))
		}
	})
}

func TestSpansAreChildrenOfTheCallersAndNothingNamesAKey(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		s := newSDK()
		runner := s.runner(env)
		cache := newCache(runner, getorlock.LocalConfig{})
		began := time.Now()
		ctx, parent := s.tracers.Tracer("test").Start(t.Context(), "request")
		defer parent.End()
		must(cache.Get(ctx, "secret"))
		if _, err := cache.Get(ctx, "bad secret"); err == nil {
			t.Fatal("the load did not fail")
		}
		check(must(must(lock.New(runner, lock.Config{})).Acquire(ctx, "secret")).Release(ctx))

		want := []struct {
			name    string
			status  codes.Code
			atLeast time.Duration
		}{
			{"redislua.cache.load", codes.Unset, loadTime},
			{"redislua.cache.load", codes.Error, loadTime},
			{"redislua.lock.wait", codes.Unset, time.Nanosecond},
		}
		spans := s.spans.Ended()
		if len(spans) != len(want) {
			t.Fatalf("got %d spans, want %d", len(spans), len(want))
		}
		exported := fmt.Sprint(s.points())
		for i, span := range spans {
			took := span.EndTime().Sub(span.StartTime())
			if w := want[i]; span.Name() != w.name || span.Status().Code != w.status || took < w.atLeast {
				t.Errorf("span %d is %s, %v, %v long; want %+v", i, span.Name(), span.Status(), took, w)
			}
			if !span.Parent().Equal(parent.SpanContext()) || span.StartTime().Before(began) {
				t.Errorf("span %d is not inside the caller's", i)
			}
			exported += fmt.Sprint(span.Status(), span.Events())
			for _, a := range span.Attributes() {
				exported += fmt.Sprint(a.Value.AsInterface())
			}
		}
		if strings.Contains(exported, "secret") {
			t.Errorf("a key was exported: %s", exported)
		}
	})
}

func TestErrorsBecomeOutcomes(t *testing.T) {
	for err, outcome := range map[error]string{
		redislua.ErrUnavailable:     "unavailable",
		context.DeadlineExceeded:    "timeout",
		context.Canceled:            "canceled",
		redislua.ErrClosed:          "canceled",
		redislua.ServerError("OOM"): "error",
		lock.ErrAlreadyDone:         "refused",
	} {
		s := newSDK()
		s.hook()(t.Context(), event.Event{Kind: event.LockWait, Count: 1, Err: fmt.Errorf("acquire: %w", err)})
		s.expect(t, map[string]int64{"redislua.lock.wait.duration{mode=,outcome=" + outcome + "}": 1})
	}
}

func TestEndlessNamesMakeBoundedSeries(t *testing.T) {
	const callers, names, limit = 4, 1200, 1000
	s := newSDK()
	hook := s.hook()
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := range names {
				hook(t.Context(), event.Event{Kind: event.Miss, Name: strconv.Itoa(i), Count: 1})
			}
		})
	}
	all.Wait()
	if got := len(s.points()); got != limit+1 {
		t.Fatalf("got %d series, want %d", got, limit+1)
	}
	s.expect(t, map[string]int64{
		"redislua.cache.reads{cache=0,result=miss}":      callers,
		"redislua.cache.reads{cache=_other,result=miss}": callers * (names - limit),
	})
}

func TestAHitAllocatesNothing(t *testing.T) {
	hook, ctx := newSDK().hook(), t.Context()
	hit := event.Event{Kind: event.LocalHit, Name: "words", Key: "a", Count: 1}
	if allocs := testing.AllocsPerRun(10_000, func() { hook(ctx, hit) }); allocs != 0 {
		t.Errorf("a hit makes %v allocations", allocs)
	}
}

func TestNilMeansTheGlobalProviders(t *testing.T) {
	s := newSDK()
	otel.SetMeterProvider(s.meters)
	otel.SetTracerProvider(s.tracers)
	ctx, parent := s.tracers.Tracer("test").Start(t.Context(), "request")
	defer parent.End()
	must(otelhook.New(nil, nil))(ctx, event.Event{Kind: event.LockWait, Count: 1})
	s.expect(t, map[string]int64{"redislua.lock.wait.duration{mode=,outcome=ok}": 1})
	if got := len(s.spans.Ended()); got != 1 {
		t.Errorf("got %d spans, want 1", got)
	}
}

func BenchmarkHit(b *testing.B) {
	hook, ctx := newSDK().hook(), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		hook(ctx, event.Event{Kind: event.LocalHit, Name: "words", Key: "a", Count: 1})
	}
}
