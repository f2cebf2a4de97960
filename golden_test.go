package redislua_test

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

// restore puts a fixture into Redis. It maps keys to their fields in hex; a string has the one field "".
func restore(t *testing.T, env *redistest.Env, file string) {
	var keys map[string]map[string]string
	if err := json.Unmarshal(must(os.ReadFile(file)), &keys); err != nil {
		t.Fatal(err)
	}
	for key, fields := range keys {
		key = strings.Replace(key, "golden", env.Prefix, 1)
		for field, value := range fields {
			if field == "" {
				must(env.Admin.Set(t.Context(), key, must(hex.DecodeString(value)), 0).Result())
			} else {
				must(env.Admin.HSet(t.Context(), key, field, must(hex.DecodeString(value))).Result())
			}
		}
	}
}

func TestVersion1EntriesOpen(t *testing.T) {
	type product struct {
		ID   int
		Name string
	}
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		restore(t, env, "testdata/v1.json")
		cache := must(getorlock.New(env.Runner(), getorlock.Config[string, product]{
			Name: "products", MaxWait: 50 * time.Millisecond,
			Load: func(context.Context, string) (product, error) { return product{Name: "loaded"}, nil },
		}))
		for key, want := range map[string]string{
			"value":    "{42 kettle} redis <nil>",
			"pinned":   "{43 pot} redis <nil>",
			"missing":  "{0 } redis " + getorlock.ErrNotFound.Error(),
			"held-off": "{0 loaded} loader <nil>",
			"writing":  "{0 loaded} loader <nil>",
			"loading":  "{0 }  " + getorlock.ErrBusy.Error(),
		} {
			for range 2 { // none of them may be filled
				result, err := cache.Lookup(t.Context(), key)
				if got := fmt.Sprintf("%v %s %v", result.Value, result.Source, err); !strings.HasPrefix(got, want) {
					t.Errorf("%s is %s; want %s", key, got, want)
				}
			}
		}
	})
}

func TestVersion1LocksOpen(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		restore(t, env, "testdata/v1.json")
		locker := must(lock.New(env.Runner(), lock.Config{}))
		for name, want := range map[string]string{
			"sole":     "0 waiting, holder-1 false false 0",
			"shared":   "1 waiting, reader-2 true false 0, reader-1 true false 0",
			"segments": "0 waiting, holder-2 false true 1",
		} {
			state := must(locker.Inspect(t.Context(), name))
			got := fmt.Sprint(state.Waiting, " waiting")
			for _, h := range state.Holders {
				got += fmt.Sprintf(", %s %v %v %d", h.Owner, h.Shared, h.Segmented, h.Segment)
			}
			if _, err := locker.TryAcquire(t.Context(), name); got != want || !errors.Is(err, lock.ErrNotAcquired) {
				t.Errorf("%s is %s, and acquiring it gave %v; want %s", name, got, err, want)
			}
		}
		if lease := must(locker.TryAcquire(t.Context(), "segments", lock.Segments(2))); lease.Segment() != 0 {
			t.Error("got the segment that is held")
		}
		if err := locker.Once(t.Context(), "job", time.Hour, func(context.Context) error { return nil }); !errors.Is(err, lock.ErrAlreadyDone) {
			t.Errorf("the job gave %v", err)
		}
	})
}

func TestAVersion1FilterOpens(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		restore(t, env, "testdata/v1.json")
		filter := must(bloomlua.New(env.Runner(), "ids"))
		items := []string{"added"}
		for i := range 100 {
			items = append(items, strconv.Itoa(i))
		}
		want := slices.Concat(slices.Repeat([]bloomlua.Answer{bloomlua.Maybe}, 51), slices.Repeat([]bloomlua.Answer{bloomlua.Absent}, 50))
		if got := must(filter.CheckMany(t.Context(), items)); !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
		if stats := must(filter.Stats(t.Context())); stats.Size != (bloomlua.Size{Capacity: 100, FalsePositiveRate: 0.001}) {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestAVersion1ReservationOpens(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		restore(t, env, "testdata/v1-reserved.json")
		filter := must(bloomlua.New(env.Runner(), "ids"))
		if err := filter.Build(t.Context(), bloomlua.Size{Capacity: 100}, nil); err != nil {
			t.Fatal(err)
		}
		got := must(filter.CheckMany(t.Context(), []string{"reserved-456", "other"}))
		if !slices.Equal(got, []bloomlua.Answer{bloomlua.Maybe, bloomlua.Absent}) {
			t.Errorf("got %v", got)
		}
	})
}
