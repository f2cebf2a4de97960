package bloomlua_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

var small = bloomlua.Size{Capacity: 1000, FalsePositiveRate: 1e-6}

func open(t *testing.T, env *redistest.Env, opts ...redistest.Option) *bloomlua.Filter {
	t.Helper()
	f, err := bloomlua.New(env.Runner(opts...), "ids")
	ok(t, err)
	return f
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func ok(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func numbers(from, to int) []string {
	items := make([]string, 0, to-from)
	for i := from; i < to; i++ {
		items = append(items, strconv.Itoa(i))
	}
	return items
}

func each(items ...string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// during yields the items after it has called fn, as a scan would that is overtaken by it.
func during(fn func(), items ...string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		fn()
		each(items...)(yield)
	}
}

func expect(t *testing.T, f *bloomlua.Filter, want bloomlua.Answer, items ...string) {
	t.Helper()
	answers, err := f.CheckMany(t.Context(), items)
	ok(t, err)
	if i := slices.IndexFunc(answers, func(a bloomlua.Answer) bool { return a != want }); i >= 0 || len(answers) != len(items) {
		t.Fatalf("%q is %v; want %v", items[i], answers[i], want)
	}
	if answer, err := f.Check(t.Context(), items[0]); answer != want || err != nil {
		t.Fatalf("%q alone is %v, %v; want %v", items[0], answer, err, want)
	}
}

// key returns the filter's key, or with kind "fnext" its successor's.
func key(env *redistest.Env, kind string) string {
	for _, key := range env.Keys() {
		if strings.Contains(key, ":@"+kind+":") {
			return key
		}
	}
	return ""
}

func TestBuiltAndAddedItemsAreMaybeAndOthersAbsent(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f, odd := open(t, env), []string{"", "\x00\xff", "{tag}", strings.Repeat("long", 1<<18)}
		ok(t, f.Build(t.Context(), bloomlua.Size{Capacity: 50000, FalsePositiveRate: 1e-6}, each(numbers(0, 1000)...)))
		ok(t, f.Add(t.Context(), append(numbers(1000, 21000), odd...)...))
		ok(t, f.Add(t.Context()))

		other := open(t, env)
		expect(t, other, bloomlua.Maybe, append(odd, numbers(0, 21000)...)...)
		expect(t, other, bloomlua.Absent, numbers(21000, 22000)...)
		if answers, err := other.CheckMany(t.Context(), nil); len(answers) != 0 || err != nil {
			t.Fatal(answers, err)
		}
	})
}

func TestConcurrentCallersOfSeveralFiltersGetTheirOwnAnswers(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		var callers sync.WaitGroup
		for n, name := range []string{"a", "{a}", "a}", "never built"} {
			f, err := bloomlua.New(r, name)
			ok(t, err)
			added, missing := bloomlua.Unknown, bloomlua.Unknown
			if n < 3 {
				ok(t, f.Build(t.Context(), small, nil))
				added, missing = bloomlua.Maybe, bloomlua.Absent
			}
			for i := range 100 {
				callers.Go(func() {
					mine, theirs := fmt.Sprint(n, i), fmt.Sprint(n+1, i)
					err := f.Add(t.Context(), mine)
					first, _ := f.Check(t.Context(), mine)
					second, _ := f.Check(t.Context(), theirs)
					if err != nil || first != added || second != missing {
						t.Errorf("%s: %v, %v, %v", name, first, second, err)
					}
				})
			}
		}
		callers.Wait()
	})
}

func TestAnythingButAWholeFilterIsUnknown(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		ctx, f := t.Context(), open(t, env)
		for name, harm := range map[string]func(key, whole string){
			"evicted":      func(key, _ string) { env.Admin.Del(ctx, key) },
			"truncated":    func(key, whole string) { env.Admin.Set(ctx, key, whole[:len(whole)-64], 0) },
			"a header":     func(key, whole string) { env.Admin.Set(ctx, key, whole[:64], 0) },
			"half a head":  func(key, whole string) { env.Admin.Set(ctx, key, whole[:20], 0) },
			"lengthened":   func(key, _ string) { env.Admin.Append(ctx, key, "x") },
			"zeros":        func(key, whole string) { env.Admin.Set(ctx, key, make([]byte, len(whole)), 0) },
			"half-built":   func(key, _ string) { env.Admin.SetRange(ctx, key, 3, "B") },
			"another type": func(key, _ string) { env.Admin.Del(ctx, key); env.Admin.RPush(ctx, key, "x") },
		} {
			t.Log(name)
			ok(t, f.Build(ctx, small, each("real")))
			live := key(env, "f")
			harm(live, env.Admin.Get(ctx, live).Val())
			ok(t, f.Add(ctx, "added"))
			expect(t, f, bloomlua.Unknown, "real", "added", "other")
			absent, err := f.RuleOut(ctx, []string{"other"})
			if stats, _ := f.Stats(ctx); stats.Ready || absent[0] || !errors.Is(err, bloomlua.ErrNotReady) {
				t.Fatal(stats, absent, err)
			}
		}
	})
}

func TestAFilterOfANewerVersionIsUnknownAndLeftAlone(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		f := open(t, env)
		ok(t, f.Build(t.Context(), small, each("real")))
		env.Admin.SetRange(t.Context(), key(env, "f"), 2, "\x02")
		expect(t, f, bloomlua.Unknown, "real", "other")
		for _, err := range []error{f.Add(t.Context(), "x"), f.Build(t.Context(), small, nil)} {
			if err == nil || !strings.Contains(err.Error(), "newer version") {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestAnUnreachableFilterIsUnknown(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		link := env.Link()
		f := open(t, env, redistest.Via(link))
		ok(t, f.Build(t.Context(), small, nil))
		link.Refuse()
		answer, err := f.Check(t.Context(), "x")
		answers, errs := f.CheckMany(t.Context(), []string{"x"})
		if answer != bloomlua.Unknown || answers[0] != bloomlua.Unknown || !errors.Is(err, redislua.ErrUnavailable) || errs == nil {
			t.Fatal(answer, answers, err, errs)
		}
	})
}

func TestStatsFollowTheItemsAndPassingCapacityIsReportedOnce(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		var full atomic.Int32
		link := env.Link()
		f := open(t, env, redistest.Via(link), redistest.With(func(o *redislua.Options) {
			o.OnEvent = func(_ context.Context, e event.Event) {
				if e.Kind == event.FilterFull && e.Name == "ids" {
					full.Add(1)
				}
			}
		}))
		size := bloomlua.Size{Capacity: 10000, FalsePositiveRate: 0.01}
		check := func(count float64, lowest, highest float64, events int32) {
			t.Helper()
			s, err := f.Stats(t.Context())
			ok(t, err)
			if !s.Ready || s.Size != size || math.Abs(float64(s.Count)/count-1) > 0.05 || full.Load() != events ||
				s.FalsePositiveRate < lowest || s.FalsePositiveRate > highest || int64(s.Bytes) != env.Admin.StrLen(t.Context(), key(env, "f")).Val() {
				t.Fatalf("with %v items: %+v, %d events", count, s, full.Load())
			}
		}
		ok(t, f.Build(t.Context(), size, each(numbers(0, 5000)...)))
		check(5000, 0, 0.001, 0)
		drop := link.DropReply(":@f:")
		ok(t, f.Add(t.Context(), numbers(0, 9900)...)) // neither known items nor a replay count twice
		check(9900, 0.007, 0.011, 0)
		ok(t, f.Add(t.Context(), numbers(9900, 30000)...))
		check(30000, 0.2, 0.6, 1)
		if !drop.Fired() {
			t.Fatal("no reply was lost")
		}
	})
}

func TestAddAndDropWorkAtMaxmemory(t *testing.T) {
	redistest.EachAlone(t, func(t *testing.T, env *redistest.Env) {
		f := open(t, env)
		ok(t, f.Build(t.Context(), small, nil))
		env.OnPrimaries("CONFIG", "SET", "maxmemory", "1")
		ok(t, f.Add(t.Context(), "x"))
		if err := f.Build(t.Context(), small, nil); !errors.Is(err, redislua.ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
		expect(t, f, bloomlua.Maybe, "x")
		ok(t, f.Drop(t.Context()))
		ok(t, f.Drop(t.Context()))
		if keys := env.Keys(); len(keys) > 0 {
			t.Fatalf("left %q", keys)
		}
	})
}

func TestBadInputNamesItsLimit(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		build := func(capacity uint64, rate float64) error {
			return open(t, env).Build(t.Context(), bloomlua.Size{Capacity: capacity, FalsePositiveRate: rate}, nil)
		}
		_, noRunner := bloomlua.New(nil, "a")
		_, noName := bloomlua.New(env.Runner(), "")
		_, longName := bloomlua.New(env.Runner(), strings.Repeat("a", 20000))
		for want, err := range map[string]error{
			"Runner": noRunner, "empty": noName, "16384": longName,
			"Capacity is 0": build(0, 0.01), "is -1": build(1, -1), "is 1;": build(1, 1), "1e-09": build(1, 1e-12),
			"NaN": build(1, math.NaN()), "the limit is 4": build(500e6, 0.01), "512 MB": build(math.MaxUint64, 0.5),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v; want %q", err, want)
			}
		}
	})
}
