package getorlock_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

func TestAnyKeyAndValueRoundTrip(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := newCache(t, w.Runner(), getorlock.Config[string, []byte]{TicketsOnly: true})
		awkward := rapid.SampledFrom([]string{"", "{", "{}", "}{a}", ":", "*", " ", "\x00", "\r\n", "\xc1R\x01N", "\xff", "null"})
		text := rapid.Map(rapid.SliceOfN(rapid.OneOf(awkward, rapid.String()), 0, 4), func(parts []string) string { return strings.Join(parts, "") })
		pairs := rapid.MapOfN(text, text, 1, 5)
		for seed := range 50 {
			want := pairs.Example(seed)
			for key, value := range want {
				must(t, c.Set(w.ctx, key, []byte(value)))
			}
			got, err := c.GetMany(w.ctx, slices.Collect(maps.Keys(want)))
			must(t, err)
			if !maps.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
				t.Fatalf("seed %d: got %q, want %q", seed, got, want)
			}
		}
	})
}

func TestALargeValueIsStoredWholeBehindItsHeader(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		writer, reader := w.process(config{}), w.process(config{TicketsOnly: true})
		for _, size := range []int{2<<10 - 1, 2 << 10, 1 << 20} {
			value := strings.Repeat("0123456789", size)[:size]
			w.commit("k", value)
			for _, store := range []func() error{
				func() error { _, err := writer.Get(w.ctx, "k"); return err },
				func() error { return writer.Set(w.ctx, "k", value, getorlock.WithTTL(time.Hour)) },
				func() error { _, err := writer.Update(w.ctx, "k", w.writes(value)); return err },
			} {
				must(t, errors.Join(writer.Invalidate(w.ctx, "k"), store()))
				w.gets(reader, "k", value)
				equal(t, "the entry's length", len(w.stored("k")), 32+size)
				between(t, "its TTL", w.ttl("k"), time.Minute, time.Hour)
			}
		}
	})
}

func TestIntegerAndTextKeysNeedNoSetUp(t *testing.T) {
	each(t, func(_ *testing.T, w *world) {
		keysStayApart(w, "signed", rapid.Int64())
		keysStayApart(w, "unsigned", rapid.Uint64())
		keysStayApart(w, "text", rapid.Map(rapid.Byte(), func(b byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, b}) }))
	})
}

func keysStayApart[K comparable](w *world, name string, keys *rapid.Generator[K]) {
	c := newCache(w.t, w.Runner(), getorlock.Config[K, K]{Name: name, Local: local, Load: func(_ context.Context, key K) (K, error) { return key, nil }})
	for seed := range 60 {
		key := keys.Example(seed % 30)
		got, err := c.Get(w.ctx, key)
		must(w.t, err)
		equal(w.t, "the value", got, key)
	}
}

func TestCachesWithDifferentNamesNeverMeet(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		must(t, w.process(config{Name: "a:b"}).Set(w.ctx, "c", "theirs"))
		w.getFails(w.process(config{Name: "a"}), "b:c", getorlock.ErrNotFound)
	})
}

func TestCallersCannotChangeEachOthersValues(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, part := range []string{"storable", "not UTF-8: \xff"} {
			held := newGate(t)
			c := newCache(t, w.Runner(), getorlock.Config[string, []string]{Local: local, Load: func(ctx context.Context, key string) ([]string, error) {
				held.pass(ctx)
				return []string{key}, nil
			}})
			edit := func() (string, error) {
				value, err := c.Get(w.ctx, part)
				if err != nil {
					return "", err
				}
				defer clear(value)
				return value[0], nil
			}
			calls := []*call{w.start(edit), w.start(edit), w.start(edit)}
			until(t, "the callers to miss", func() bool { return c.Stats().Misses == 3 })
			held.open()
			for _, call := range calls {
				call.gives(part)
			}
			until(t, "local hits", func() bool { w.start(edit).gives(part); return part != "storable" || c.Stats().LocalHits > 2 })
		}
	})
}

func TestImmutableValuesAreShared(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c := newCache(t, w.Runner(), getorlock.Config[int, *Product]{
			Local: getorlock.LocalConfig{Size: 10, Immutable: true},
			Load:  func(context.Context, int) (*Product, error) { return &Product{}, nil },
		})
		until(t, "one pointer twice", func() bool {
			first, err := c.Get(w.ctx, 1)
			must(t, err)
			second, _ := c.Get(w.ctx, 1)
			return first == second
		})
	})
}

func TestAForeignOrUndecodableEntryIsReportedAndRebuiltOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for i, plant := range []func(key string) error{
			func(key string) error { return w.Admin.Set(w.ctx, w.entry(key), "short", 0).Err() },
			func(key string) error { return w.Admin.Set(w.ctx, w.entry(key), strings.Repeat("long", 20), 0).Err() },
			func(key string) error { return w.Admin.HSet(w.ctx, w.entry(key), "a", "hash").Err() },
			func(key string) error { return w.process(config{}).Set(w.ctx, key, "not JSON") },
		} {
			events, hook := newTally()
			c, key := w.process(config{Codec: getorlock.JSON[string]()}, hook), w.insert(4)[i]
			must(t, plant(key))
			w.gets(c, key, key)
			w.gets(c, key, key)
			w.loaded(int64(i + 1))
			equal(t, "the reports", events.of(event.Undecodable), 1)
		}
	})
}

func TestAnEntryOfANewerVersionIsLeftAloneUntilAWrite(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, newer := w.process(config{}), "\xc1R\x02"+strings.Repeat("?", 40)
		must(t, w.Admin.Set(w.ctx, w.entry("k"), newer, 0).Err())
		w.gets(c, "k", "old")
		equal(t, "the entry", w.stored("k"), newer)
		must(t, c.Invalidate(w.ctx, "k"))
		equal(t, "the entry", w.stored("k"), "")
	})
}

type indiscreetCodec struct{}

func (indiscreetCodec) Encode(value string) ([]byte, error) { return nil, errors.New(value) }
func (indiscreetCodec) Decode(data []byte) (string, error)  { panic(string(data)) }

func TestTheLogHasFailuresAtALimitedRateButNoValues(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		var lines bytes.Buffer
		runner := w.Runner(redistest.With(func(o *redislua.Options) { o.Logger = slog.New(slog.NewTextHandler(&lines, nil)) }))
		c := w.cacheOn(runner, config{Codec: indiscreetCodec{}})
		w.commit("k", "secret")
		must(t, w.process(config{}).Set(w.ctx, "k", "secret"))
		for range 20 {
			w.gets(c, "k", "secret")
		}
		must(t, runner.Close())
		for _, kind := range []event.Kind{event.Undecodable, event.StoreFailed} {
			between(t, "the lines of "+string(kind), strings.Count(lines.String(), string(kind)), 1, 10)
		}
		equal(t, "the values in the log", strings.Count(lines.String(), "secret"), 0)
	})
}
