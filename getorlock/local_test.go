package getorlock_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
)

var local = getorlock.LocalConfig{Size: 1000, TTL: time.Hour}

func (w *world) keptLocally(c *cache, key string) {
	w.t.Helper()
	until(w.t, "a local hit", func() bool { return w.lookup(c, key).Source == getorlock.FromLocal })
}

// follows waits for "new", which a local copy kept for its whole TTL would hide.
func (w *world) follows(c *cache) {
	w.t.Helper()
	until(w.t, "the new value", func() bool { return w.lookup(c, "k").Value == "new" })
}

func TestAWriteEvictsTheLocalCopiesOfOtherProcesses(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		reader := w.process(config{Local: local})
		w.keptLocally(reader, "k")
		write(w.process(config{}))
		w.follows(reader)
	})
}

func TestAProcessReadsItsOwnWritesWithoutAMessage(t *testing.T) {
	eachWrite(t, func(_ *testing.T, w *world, write func(*cache)) {
		c, link := w.linked(config{Local: local})
		w.keptLocally(c, "k")
		link.DropMessages(true)
		write(c)
		w.gets(c, "k", "new")
	})
}

func TestEveryEvictionArrives(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		reader, writer := w.process(config{Local: local}), w.process(config{})
		var lags []time.Duration
		for i := range 100 {
			w.keptLocally(reader, "k")
			value := strconv.Itoa(i)
			must(t, writer.Set(w.ctx, "k", value))
			written, asked := time.Now(), time.Now()
			for w.lookup(reader, "k").Value != value {
				between(t, "the lag", asked.Sub(written), 0, 2*time.Second)
				time.Sleep(20 * time.Microsecond)
				asked = time.Now()
			}
			lags = append(lags, asked.Sub(written))
		}
		slices.Sort(lags)
		t.Logf("from Set's return to the eviction: p50 %v, p99 %v", lags[49], lags[98])
	})
}

func TestOnASilentLinkLocalCopiesEndWithinTwoSeconds(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		reader, link := w.linked(config{Local: local})
		w.keptLocally(reader, "k")
		link.DropMessages(true)
		must(t, w.process(config{}).Set(w.ctx, "k", "new"))
		time.Sleep(2 * time.Second) // the promise
		w.gets(reader, "k", "new")
	})
}

func TestAReconnectFlushesTheLocalTier(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		events, hook := newTally()
		reader, link := w.linked(config{Local: local}, hook)
		writer := w.process(config{})
		w.keptLocally(reader, "k")
		link.DropMessages(true)
		must(t, writer.Set(w.ctx, "k", "new"))
		link.CutSubscriptions()
		link.Heal()
		until(t, "the loss to be noticed", func() bool { return events.of(event.SubscriptionLost) > 0 })
		w.keptLocally(reader, "missing")
		w.gets(reader, "k", "new")
	})
}

func TestAWriterWhoMayNotPublishTurnsLocalTiersOff(t *testing.T) {
	eachAlone(t, func(t *testing.T, w *world) {
		w.OnPrimaries("ACL", "SETUSER", "mute", "on", ">secret", "~*", "resetchannels", "+@all")
		events, hook := newTally()
		reader, writer := w.process(config{Local: local}), w.process(config{}, redistest.User("mute", "secret"), hook)
		w.keptLocally(reader, "k")
		must(t, writer.Set(w.ctx, "k", "new"))
		equal(t, "the reports", events.of(event.PublishRefused), 1)
		w.follows(reader)
	})
}

func TestAReadThatOverlapsAnEvictionLeavesNoLocalCopy(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		codec := &stallingCodec{Codec: getorlock.JSON[string](), ctx: w.ctx}
		c := w.process(config{Local: local, Codec: codec})
		must(t, c.Set(w.ctx, "k", "old"))
		w.keptLocally(c, "missing")
		held := newGate(t)
		codec.next.Store(held)
		get := w.goGet(c, "k")
		held.reached()
		must(t, c.Set(w.ctx, "k", "new"))
		held.open()
		get.gives("old")
		w.gets(c, "k", "new")
	})
}

// A stallingCodec stops a read between Redis's reply and the local tier.
type stallingCodec struct {
	getorlock.Codec[string]
	ctx  context.Context
	next atomic.Pointer[gate]
}

func (c *stallingCodec) Decode(data []byte) (string, error) {
	if held := c.next.Swap(nil); held != nil {
		held.pass(c.ctx)
	}
	return c.Codec.Decode(data)
}

func TestALocalCopyOutlivesNeitherItsEntryNorItsTTL(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const short = 50 * time.Millisecond
		for _, c := range []config{
			{Name: "entry", TTL: short, Local: local},
			{Name: "copy", Local: getorlock.LocalConfig{Size: 10, TTL: short}},
		} {
			cached := w.process(c)
			w.keptLocally(cached, "k")
			time.Sleep(short)
			equal(t, "being local", w.lookup(cached, "k").Source == getorlock.FromLocal, false)
		}
	})
}

func TestNotFoundAndGetManyAreServedLocally(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, keys := w.process(config{Local: local}), append(w.insert(3), "missing")
		until(t, "a batch of local hits", func() bool {
			before := c.Stats().LocalHits
			rows, err := c.GetMany(w.ctx, keys)
			must(t, err)
			equal(t, "the number of rows", len(rows), 3)
			return c.Stats().LocalHits == before+4
		})
		w.getFails(c, "missing", getorlock.ErrNotFound)
	})
}

func TestSlidingAndRefreshWorkThroughTheLocalTier(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, c := range []config{{TTL: time.Hour, SlideUpTo: 2 * time.Hour}, {TTL: time.Hour, RefreshAhead: 45 * time.Minute}} {
			c.Local, c.NoJitter = local, true
			cached := w.process(c)
			w.keptLocally(cached, "missing")
			must(t, cached.Set(w.ctx, "k", "old"))
			due := 30 * time.Minute
			if c.SlideUpTo > 0 {
				due = 15 * time.Minute
			}
			w.age(due - 300*time.Millisecond)
			until(t, "a new TTL", func() bool { w.gets(cached, "k", "old"); return w.ttl("k") > 50*time.Minute })
		}
	})
}

func TestTheLocalTierKeepsToItsBound(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, bound := range []getorlock.LocalConfig{{Size: 10}, {Bytes: 3000}} {
			c, keys := w.process(config{Local: bound}), w.insert(200)
			w.keptLocally(c, "k")
			_, err := c.GetMany(w.ctx, keys)
			must(t, err)
			until(t, "the surplus to be dropped", func() bool {
				before := c.Stats().LocalHits
				_, err := c.GetMany(w.ctx, keys)
				return err == nil && c.Stats().LocalHits-before <= 12
			})
		}
	})
}

func TestServeInOutageServesCopiesUpToItsAge(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for age, want := range map[time.Duration]getorlock.Source{
			0: getorlock.FromLoader, time.Millisecond: getorlock.FromLoader, time.Hour: getorlock.FromLocal,
		} {
			c, link := w.linked(config{Local: getorlock.LocalConfig{Size: 10, ServeInOutage: age}})
			w.keptLocally(c, "k")
			link.Refuse()
			until(t, "the outage to be noticed", func() bool { w.lookup(c, "k"); return c.Stats().Bypasses > 0 })
			time.Sleep(time.Millisecond)
			got := w.lookup(c, "k")
			equal(t, "the source", got.Source, want)
			equal(t, "being stale", got.Stale, want == getorlock.FromLocal)
		}
	})
}

// It is not parallel, since allocations are counted for the whole process.
func TestALocalHitDoesNotAllocate(t *testing.T) {
	redistest.Each(t, func(t *testing.T, env *redistest.Env) {
		r := env.Runner()
		hitsAreFree(t, r, "key", "value")
		hitsAreFree(t, r, int64(1<<40), Product{ID: 1, Name: "kettle"})
	})
}

func hitsAreFree[K, V comparable](t *testing.T, r *redislua.Runner, key K, value V) {
	ctx := t.Context()
	c := newCache(t, r, getorlock.Config[K, V]{Local: local, Load: func(context.Context, K) (V, error) { return value, nil }})
	until(t, "hits without an allocation", func() bool {
		right := true
		return testing.AllocsPerRun(200, func() { got, _ := c.Get(ctx, key); right = right && got == value }) == 0 && right
	})
}
