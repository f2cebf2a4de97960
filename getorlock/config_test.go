package getorlock_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
)

func mentions(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("the error is %v, want one that mentions %q", err, want)
	}
}

func TestAnInvalidConfigIsRefusedWithTheFieldsName(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		r := w.Runner()
		for field, c := range map[string]config{
			"TTL": {TTL: time.Microsecond}, "NotFoundTTL": {NotFoundTTL: -1}, "LoadTimeout": {LoadTimeout: -1},
			"MaxWait": {MaxWait: -1}, "StaleWhile": {StaleWhile: getorlock.Forever}, "StaleIfError": {StaleIfError: -1},
			"RefreshAhead": {RefreshAhead: -1}, "SlideUpTo": {SlideUpTo: time.Minute}, "Jitter": {Jitter: 1},
			"NoJitter": {NoJitter: true, Jitter: 0.5}, "BatchSize": {BatchSize: 10001}, "MaxLoads": {MaxLoads: -1},
			"MaxQueue": {MaxQueue: -1}, "LoadsPerSecond": {LoadsPerSecond: -1}, "TicketsOnly": {TicketsOnly: true},
			"Local.Size":  {Local: getorlock.LocalConfig{Size: 1, Bytes: 1}},
			"Local needs": {Local: getorlock.LocalConfig{Immutable: true}},
		} {
			c.Name, c.Load = "rows", w.load
			_, err := getorlock.New(r, c)
			mentions(t, err, "Config."+field)
		}
		_, err := getorlock.New(r, config{Load: w.load})
		mentions(t, err, "Config.Name")
		_, err = getorlock.New(r, config{Name: "rows"})
		mentions(t, err, "Config.Load")
		_, err = getorlock.New(nil, config{Name: "rows", Load: w.load})
		mentions(t, err, "Runner")
		_, err = getorlock.New(r, getorlock.Config[Product, string]{Name: "rows", TicketsOnly: true})
		mentions(t, err, "Config.Key")
		_, err = getorlock.New(r, getorlock.Config[string, access]{Name: "rows", TicketsOnly: true})
		mentions(t, err, "Config.Codec")
	})
}

func TestAMalformedKeyReachesNeitherRedisNorTheDatabase(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, link := w.linked(config{Validate: func(key string) error { _, err := strconv.Atoi(key); return err }})
		w.getFails(c, "k", getorlock.ErrInvalidKey)
		is(t, c.Set(w.ctx, "k", "v"), strconv.ErrSyntax)
		is(t, c.Invalidate(w.ctx, "k"), getorlock.ErrInvalidKey)
		_, err := c.Update(w.ctx, "k", w.writes("new"))
		is(t, err, getorlock.ErrInvalidKey)
		equal(t, "the requests", link.Count(w.entry("")), 0)
		w.loaded(0)
	})
}

func TestOversizedInputIsRefusedWithTheLimit(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		c, longest := w.process(config{}), strings.Repeat("k", 16<<10)
		must(t, c.Set(w.ctx, longest, "v"))
		mentions(t, c.Set(w.ctx, longest+"k", "v"), "16384")
		mentions(t, c.Set(w.ctx, longest, strings.Repeat("v", 32<<20+1)), "33554432")
		w.getFails(c, longest, getorlock.ErrNotFound)
		tooMany := make([]string, 1<<20+1)
		mentions(t, c.Invalidate(w.ctx, tooMany...), "1048576")
		_, err := c.GetMany(w.ctx, tooMany)
		mentions(t, err, "1048576")
	})
}
