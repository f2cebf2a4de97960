package drill

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
	"github.com/redislua/redislua/lock"
)

func TestKeysSpreadOverAllShards(t *testing.T) {
	eachOn(t, cluster, func(t *testing.T, env *redistest.Env) {
		a := newApp(t, env)
		const n = 90
		for id := range n {
			check(t, a.cache.Set(t.Context(), id, 1))
			_, err := a.locker.Acquire(t.Context(), strconv.Itoa(id))
			check(t, err)
		}
		for _, shard := range env.Deployment.Nodes() {
			for _, pattern := range []string{a.names.Entries("rows") + "*", a.names.Lock("*")} {
				if keys := must(shard.Do(t.Context(), "KEYS", pattern).StringSlice()); len(keys) < n/10 {
					t.Errorf("%s has %d of the %d keys %s", shard.Addr, len(keys), n, pattern)
				}
			}
			if stats := shard.Do(t.Context(), "INFO", "errorstats").String(); mentions(stats, "MOVED") {
				t.Errorf("%s was sent another shard's keys: %s", shard.Addr, stats)
			}
		}
	})
}

func TestALostShardFailsOnlyItsOwnKeys(t *testing.T) {
	eachOutage(t, cluster, func(t *testing.T, env *redistest.Env, o outage) {
		ctx, stalls, a := t.Context(), watchStalls(t), newApp(t, env, defaultTimeout)
		lost, ids := env.Deployment.Nodes()[0], sequence(0, 24)
		strict := must(getorlock.New(a.runner, getorlock.Config[int, int]{
			Name: "rows", FailFast: true, Load: func(context.Context, int) (int, error) { return 1, nil },
		}))
		const ttl = 3 * time.Second
		doomedRows, leases := map[int]bool{}, map[*lock.Lease]bool{}
		for _, id := range ids {
			succeed(t, "caching a row", func() error { return a.hit(id) })
			doomedRows[id] = a.primaryOf(a.entryKey(id)) == lost
			name := strconv.Itoa(id)
			succeed(t, "taking a lock", func() error {
				lease, err := must(lock.New(a.runner, lock.Config{TTL: ttl})).Acquire(ctx, name)
				if err == nil {
					leases[lease] = a.primaryOf(a.names.Lock(name)) == lost
				}
				return err
			})
		}

		start := time.Now()
		check(t, o.begin(lost))
		// The first round meets the shard before its breaker opens, and the second after.
		for range 2 {
			began := time.Now()
			got, err := strict.GetMany(ctx, ids)
			stalls.bound(t, "GetMany", since(began), timeout+overrunBound)
			batch, ok := errors.AsType[*getorlock.BatchError[int]](err)
			if !ok {
				t.Fatalf("GetMany: %v; want a BatchError", err)
			}
			for id, doomed := range doomedRows {
				if doomed {
					wantUnavailable(t, fmt.Sprint("row ", id), batch.Failed[id])
					continue
				}
				if got[id] != 1 && stalls.around(since(began)) < timeout/4 {
					t.Errorf("row %d, on a healthy shard: %v", id, batch.Failed[id])
				}
				alone := time.Now()
				succeed(t, "reading from a healthy shard", func() error { return a.hit(id) })
				stalls.bound(t, "a read from a healthy shard", since(alone), timeout/4)
			}
			time.Sleep(timeout)
		}

		time.Sleep(time.Until(start.Add(ttl + time.Second)))
		for lease, doomed := range leases {
			cause := context.Cause(lease.Context())
			if doomed && !errors.Is(cause, lock.ErrLost) || !doomed && cause != nil && stalls.longest() < ttl/6 {
				t.Errorf("lease on the lost shard: %v; ended with: %v", doomed, cause)
			}
		}
	})
}

func TestEveryFeatureWorksWhileItsSlotMigrates(t *testing.T) {
	eachOn(t, cluster, func(t *testing.T, env *redistest.Env) {
		// The tag puts every key in one slot.
		env.Prefix += "{tag}"
		ctx, a := t.Context(), newApp(t, env)
		a.exercise(1)
		const ttl = 9 * time.Second // survives a stall of 5 s
		lease, err := must(lock.New(a.runner, lock.Config{TTL: ttl})).Acquire(ctx, "held")
		check(t, err)
		renewed := func() {
			t.Helper()
			last := ttl
			redistest.Eventually(t, patience, "a renewal", func() bool {
				state, err := a.locker.Inspect(ctx, "held")
				if err != nil || len(state.Holders) != 1 || lease.Context().Err() != nil {
					t.Fatalf("Inspect = %+v, %v; the lease ended with %v", state, err, context.Cause(lease.Context()))
				}
				before := last
				last = state.Holders[0].Left
				return last > before
			})
		}

		m, err := env.Deployment.BeginMigration(ctx, env.Prefix)
		check(t, err)
		for i, step := range []func(context.Context) error{
			func(context.Context) error { return nil },
			func(ctx context.Context) error { return m.MoveKeys(ctx) },
			m.Finish,
		} {
			check(t, step(ctx))
			a.exercise(1)
			a.exercise(10 * (i + 1))
			renewed()
		}
		check(t, lease.Release(ctx))
		check(t, a.filter.Build(ctx, filterSize, nil))
		if stats := m.From.Do(ctx, "INFO", "errorstats").String(); !mentions(stats, "ASK") {
			t.Errorf("no call was redirected: %s", stats)
		}
	})
}

func TestAPasswordAndTLS(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]testserver.Spec{"standalone": {}, "sentinel": steadySentinel, "cluster": cluster} {
		spec.Password, spec.TLS = "open sesame", true
		t.Run(name, func(t *testing.T) {
			eachOn(t, spec, func(t *testing.T, env *redistest.Env) {
				a := newApp(t, env)
				a.exercise(1)
				if spec.Topology == testserver.Cluster {
					_, err := env.Deployment.BeginMigration(t.Context(), a.entryKey(5))
					check(t, err)
					newApp(t, env).exercise(5)
				}
				local := must(getorlock.New(a.runner, getorlock.Config[int, int]{
					Name: "rows", Local: getorlock.LocalConfig{Size: 1}, Load: func(context.Context, int) (int, error) { return 1, nil },
				}))
				redistest.Eventually(t, patience, "a local hit, which needs the subscription", func() bool {
					got, _ := local.Lookup(t.Context(), 1)
					return got.Source == getorlock.FromLocal
				})
			})
		})
	}
}
