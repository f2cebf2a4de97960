package suite

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/server"
)

const (
	soakSamples = 20
	soakCallers = 64
	// The TTL is short and the local tier small, so that entries keep expiring and being evicted.
	soakTTL       = 5 * time.Second
	soakLocalSize = usualKeys / 10
	soakBatch     = 20
	soakHotLocks  = 4
)

// Soak runs a mixed cache, lock and filter load on both drivers at once. At even intervals it lets the
// callers finish, collects garbage, and prints a line with what remains in use.
func Soak(ctx context.Context, srv *server.Server, length time.Duration, out io.Writer) (err error) {
	var mixes []*mix
	for seat, c := range contender.OnBothDrivers(newMix) {
		env := &contender.Env{Server: srv, Namespace: fmt.Sprintf("c%d", seat)}
		defer func() { err = errors.Join(err, env.Close()) }()
		m, err := c.Open(ctx, env, texts("256B", 256, usualKeys))
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		if err := m.filter.Build(ctx, m.keys.sequence(0, usualKeys)); err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		mixes = append(mixes, m)
	}
	load := measure.Load{Callers: soakCallers, TimeEvery: localTimeEvery, Op: func(ctx context.Context, c *measure.Caller) error {
		return mixes[c.ID%len(mixes)].call(ctx, c)
	}}

	fmt.Fprint(out, "| Elapsed | Calls/s | Heap, MB | Goroutines | Redis memory, MB |\n|--:|--:|--:|--:|--:|\n")
	began := time.Now()
	for range soakSamples {
		sample, err := load.Measure(ctx, length/soakSamples, srv)
		if err != nil {
			return err
		}
		usage, err := srv.Usage(ctx)
		if err != nil {
			return err
		}
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Fprintf(out, "| %v | %.0f | %.1f | %d | %.1f |\n", time.Since(began).Round(time.Second),
			sample.Rate, float64(memory.HeapAlloc)/1e6, runtime.NumGoroutine(), float64(usage.Memory)/1e6)
	}
	return nil
}

// mix is one service's cache, locks and filter, on one Runner.
type mix struct {
	checkedCache[string]
	hold   contender.Lock
	filter contender.Filter
	table  *picks
}

func newMix(env *contender.Env, runner *redislua.Runner, data dataset[string]) (*mix, error) {
	src := data.newSource()
	config := src.config(soakLocalSize)
	config.TTL = soakTTL
	cache, cacheErr := contender.NewCache(env, runner, config)
	locker, lockErr := contender.NewLocker(env, runner, contender.LockConfig{})
	bloom, filterErr := contender.NewFilter(env, runner, filter(by(1)).FilterConfig)
	return &mix{
		checkedCache: checkedCache[string]{source: src, cache: contender.Caching(cache), keys: newNames(env.Namespace, "key", data.keys)},
		hold:         contender.Holding(locker),
		filter:       bloom,
		table:        newPicks(data.keys, false),
	}, errors.Join(cacheErr, lockErr, filterErr)
}

// call makes eight kinds of call in turn with plain reads.
func (m *mix) call(ctx context.Context, c *measure.Caller) error {
	index := m.table.next(c)
	key := m.keys.at(index)
	switch c.N % 16 {
	case 1:
		return m.set(ctx, key)
	case 3:
		return m.cache.Invalidate(ctx, key)
	case 5:
		return m.getBatch(ctx, m.keys.fill(make([]string, soakBatch), index))
	case 7:
		return m.hold(ctx, m.keys.at(index%soakHotLocks), noWork)
	case 9: // a name that is never used again, so that anything kept for each name shows up as growth
		return m.hold(ctx, rand.Text(), noWork)
	case 11:
		return m.filter.Add(ctx, key)
	case 13:
		return expectMembers(ctx, m.filter, []string{key})
	case 15:
		return expectMembers(ctx, m.filter, m.keys.fill(make([]string, soakBatch), index))
	default:
		return m.get(ctx, key)
	}
}
