package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
)

const (
	stampedeClients = 8
	stampedeCallers = 400
	// stampedeLoad is long enough for every caller to be waiting when the load ends.
	stampedeLoad = 30 * time.Millisecond
	stampedeKeys = 1 << 16
)

// stampede sends many callers, on several clients, after one cold key. Its latency runs from the end
// of the load until the last caller has the value, and a second load is a failure.
// Local tiers are on, because rueidisaside wakes its waiters through its own.
func stampede(data dataset[string]) row.Row {
	name := fmt.Sprintf("cold-key/%dx%d", stampedeClients, stampedeCallers/stampedeClients)
	return newRow(name, contender.LeasingCaches[string](),
		func(_ context.Context, env *contender.Env, open opener[contender.CacheConfig[string], contender.Cache[string]]) (row.Workload, error) {
			h := &herd{source: data.newSource(), keys: newNames(env.Namespace, "key", stampedeKeys), epoch: time.Now()}
			config := h.config(stampedeKeys)
			config.Load = h.slowLoad
			var err error
			h.clients, err = open.several(stampedeClients, config)
			return row.Workload{Load: measure.Load{Callers: 1, OwnLatency: true, Op: h.rush}}, err
		})
}

type herd struct {
	*source[string]
	clients []contender.Cache[string]
	keys    names
	rushes  int

	epoch     time.Time
	loadEnded atomic.Int64 // nanoseconds since epoch
}

func (h *herd) slowLoad(key string) string {
	time.Sleep(stampedeLoad)
	h.loadEnded.Store(int64(time.Since(h.epoch)))
	return h.load(key)
}

func (h *herd) rush(ctx context.Context, c *measure.Caller) error {
	key := h.keys.at(h.rushes % stampedeKeys)
	h.rushes++
	served := make([]time.Duration, stampedeCallers)
	errs := make([]error, stampedeCallers)
	var callers sync.WaitGroup
	for i := range stampedeCallers {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			got, err := h.clients[i%stampedeClients].Get(ctx, key)
			served[i], errs[i] = time.Since(h.epoch), h.check(key, got, err)
		})
	}
	callers.Wait()
	c.Observe(slices.Max(served) - time.Duration(h.loadEnded.Load()))
	return errors.Join(cmp.Or(errs...), h.expectLoads(1))
}
