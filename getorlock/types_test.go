package getorlock_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/getorlock"
)

type (
	User    struct{ ID int }
	Order   struct{ ID int }
	Wrapped struct{ uuid.UUID }
	Stamped struct {
		time.Time
		Name string
	}
	Endless struct{ *Endless }
	dollars int
)

func (d dollars) MarshalJSON() ([]byte, error) { return fmt.Append(nil, int(d)/100), nil }

func refusal[K comparable, V any](r *redislua.Runner) error {
	_, err := getorlock.New(r, getorlock.Config[K, V]{Name: "rows", TicketsOnly: true})
	return err
}

func TestKeysThatCouldShareOrSplitAnEntryNeedKey(t *testing.T) {
	type translated struct {
		uuid.UUID
		Language string
	}
	each(t, func(t *testing.T, w *world) {
		r := w.Runner()
		for _, err := range []error{
			refusal[translated, string](r), refusal[struct{ translated }, string](r), refusal[Stamped, string](r),
			refusal[time.Time, string](r), refusal[struct{ time.Time }, string](r), refusal[float64, string](r),
		} {
			mentions(t, err, "Config.Key")
		}
		must(t, refusal[uuid.UUID, string](r))
		must(t, refusal[Wrapped, string](r))
	})
}

func TestTypesThatJSONWouldChangeNeedACodec(t *testing.T) {
	type join struct {
		User
		*Order
	}
	type tagged struct {
		A int `json:"B"`
		B int
	}
	type sound struct {
		User
		Order  `json:"order"`
		Hidden func() `json:"-"`
		At     *time.Time
		ID2    Wrapped
		ByID   map[uuid.UUID][]sql.NullTime
		Next   *sound
		Big    big.Int
		Bigs   map[string][]big.Int
		Loose  any
	}
	each(t, func(t *testing.T, w *world) {
		r := w.Runner()
		for want, err := range map[string]error{
			"beside the embedded Time": refusal[int, []Stamped](r),
			"the field ID":             refusal[int, join](r),
			"the field B":              refusal[int, *tagged](r),
			"the field Endless":        refusal[int, Endless](r),
			"none to unmarshal":        refusal[int, struct{ Price dollars }](r),
			"the big.Int in a map":     refusal[int, map[string]struct{ N big.Int }](r),
			"the keys of":              refusal[int, map[float64]int](r),
			"the error":                refusal[int, struct{ Err error }](r),
		} {
			mentions(t, err, want)
		}
		must(t, refusal[int, sound](r))
		_, err := getorlock.New(r, getorlock.Config[int, join]{Name: "rows", TicketsOnly: true, Codec: getorlock.JSON[join]()})
		must(t, err)
	})
}

func TestWhatAnInterfaceHoldsComesBackAsItWasOrIsNotStored(t *testing.T) {
	type document struct{ Fields map[string]any }
	each(t, func(t *testing.T, w *world) {
		values := []any{"text", []any{1.5, nil, map[string]any{"a": true}}, int64(1234567890123456789), []any{User{1}}}
		c := newCache(t, w.Runner(), getorlock.Config[int, document]{Load: func(_ context.Context, i int) (document, error) {
			return document{map[string]any{"field": values[i]}}, nil
		}})
		for i, value := range values {
			want := document{map[string]any{"field": value}}
			for range 2 {
				if got, err := c.Get(w.ctx, i); err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("got %#v, %v; want %#v", got, err, want)
				}
			}
			if err := c.Set(w.ctx, i, want); i < 2 {
				must(t, err)
			} else {
				mentions(t, err, "another type")
			}
		}
		equal(t, "the hits", c.Stats().RedisHits, 2)
	})
}

func TestLoadManyMayReturnARowUnderAnotherKeyOfTheSameSpelling(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := newCache(t, w.Runner(), config{Key: strings.ToLower, LoadMany: func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"bob": "row"}, &getorlock.BatchError[string]{Failed: map[string]error{"cy": errDatabase}}
		}})
		w.gets(c, "Bob", "row")
		w.getFails(c, "Ann", getorlock.ErrNotFound)
		w.getFails(c, "Cy", errDatabase)
	})
}

func TestAnotherRowsErrNotFoundDoesNotMakeAnUpdateADeletion(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, brands := w.process(config{}), w.process(config{Name: "brands", Local: local})
		until(t, "a local hit", func() bool { w.getFails(brands, "hot", getorlock.ErrNotFound); return brands.Stats().LocalHits > 0 })
		deletion := func(context.Context) (string, error) { return "", getorlock.ErrNotFound }
		for _, write := range []func(context.Context) (string, error){
			func(ctx context.Context) (string, error) { return brands.Get(ctx, "cold") },
			func(ctx context.Context) (string, error) { return brands.Get(ctx, "hot") },
			func(ctx context.Context) (string, error) { _, err := brands.Lookup(ctx, "cold"); return "", err },
			func(ctx context.Context) (string, error) { _, _, err := brands.GetOrLock(ctx, "cold"); return "", err },
			func(ctx context.Context) (string, error) { return brands.Update(ctx, "gone", deletion) },
			func(context.Context) (string, error) { return "", fmt.Errorf("brand: %w", getorlock.ErrNotFound) },
		} {
			_, err := c.Update(w.ctx, "k", write)
			is(t, err, getorlock.ErrNotFound)
			w.gets(c, "k", "old")
		}
	})
}

func TestSQLErrNoRowsSaysWhatToDoAndOpensNoBreaker(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := w.process(config{Load: func(context.Context, string) (string, error) { return "", sql.ErrNoRows }})
		for _, key := range w.insert(25) {
			_, err := c.Get(w.ctx, key)
			is(t, err, sql.ErrNoRows)
			mentions(t, err, "getorlock.ErrNotFound")
		}
	})
}

func TestNilIsRefusedOrHarmless(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		_, err := getorlock.New(w.Runner(), config{Name: "rows", Load: w.load, Filter: (*bloomlua.Filter)(nil)})
		mentions(t, err, "Config.Filter")
		_, err = getorlock.New(new(redislua.Runner), config{Name: "rows", Load: w.load})
		mentions(t, err, "redislua.New")
		c := w.process(config{})
		mentions(t, c.Set(w.ctx, "k", "v", nil), "SetOption")
		w.gets(c, "k", "old")
		_, none, err := c.GetOrLock(w.ctx, "k")
		must(t, err)
		must(t, none.Abandon(w.ctx))
	})
}
