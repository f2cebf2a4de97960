package suite

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/bench/internal/contender"
	"github.com/redislua/redislua/bench/internal/measure"
	"github.com/redislua/redislua/bench/internal/row"
	"github.com/redislua/redislua/lock"
)

const (
	namesPerCaller = 16
	// firstLocks is enough to reach every node of the Cluster.
	firstLocks = 32

	contendedClients = 8
	contendedHold    = 100 * time.Microsecond
	// contendedStretch makes a round long enough for each caller to have many turns.
	contendedStretch = 6
)

type lockContenders = []contender.Of[contender.LockConfig, contender.Lock]

type lockOpener = opener[contender.LockConfig, contender.Lock]

func noWork() {}

// freeLock acquires and releases locks that nobody else wants.
func freeLock(callers int) row.Row { return freeLockOf("lock", contender.Locks(), callers) }

func freeLockOf(kind string, contenders lockContenders, callers int) row.Row {
	return newRow(fmt.Sprintf("%s/%s", kind, by(callers)), contenders,
		func(ctx context.Context, env *contender.Env, open lockOpener) (row.Workload, error) {
			hold, err := open(contender.LockConfig{})
			if err != nil {
				return row.Workload{}, err
			}
			return row.Workload{Load: freeLockLoad(env, hold, callers)}, loadScripts(ctx, env, hold)
		})
}

// freeLockLoad has each caller cycle through names of its own.
func freeLockLoad(env *contender.Env, hold contender.Lock, callers int) measure.Load {
	list := newNames(env.Namespace, "lock", callers*namesPerCaller)
	return measure.Load{Callers: callers, Op: func(ctx context.Context, c *measure.Caller) error {
		return hold(ctx, list.at(c.Serial()%list.count()), noWork)
	}}
}

// loadScripts takes a few locks one by one. A crowd that met NOSCRIPT together would trip go-zero's breaker.
func loadScripts(ctx context.Context, env *contender.Env, hold contender.Lock) error {
	list := newNames(env.Namespace, "first", firstLocks)
	for i := range firstLocks {
		if err := hold(ctx, list.at(i), noWork); err != nil {
			return err
		}
	}
	return nil
}

// contendedLock has the callers of several clients take turns at one lock. Its latency is the wait.
func contendedLock(callersPerClient int) row.Row {
	name := fmt.Sprintf("contended/%dx%d", contendedClients, callersPerClient)
	r := newRow(name, contender.Locks(), func(ctx context.Context, env *contender.Env, open lockOpener) (row.Workload, error) {
		clients, err := open.several(contendedClients, contender.LockConfig{Contended: true})
		if err != nil {
			return row.Workload{}, err
		}
		name := env.Namespace + ":contended"
		var inside, overlaps atomic.Int32
		op := func(ctx context.Context, c *measure.Caller) error {
			asked := time.Now()
			return clients[c.ID%contendedClients](ctx, name, func() {
				c.Observe(time.Since(asked))
				if inside.Add(1) > 1 {
					overlaps.Add(1)
				}
				spin(contendedHold)
				inside.Add(-1)
			})
		}
		return row.Workload{
			Load: measure.Load{Callers: contendedClients * callersPerClient, Op: op, OwnLatency: true, CutOff: true},
			Verify: func(context.Context, measure.Sample) error {
				return expectCount("overlapping holds", int(overlaps.Load()), 0)
			},
		}, loadScripts(ctx, env, clients[0])
	})
	r.Stretch = contendedStretch
	return r
}

// spin is work that takes d. A sleep this short could last a millisecond.
func spin(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		continue
	}
}

// ownLockerRow is a row for redislua's Locker alone.
func ownLockerRow(name string, workload func(context.Context, *contender.Env, *lock.Locker) (row.Workload, error)) row.Row {
	return newRow(name, contender.OnBothDrivers(contender.NewLocker),
		func(ctx context.Context, env *contender.Env, open opener[contender.LockConfig, *lock.Locker]) (row.Workload, error) {
			locker, err := open(contender.LockConfig{})
			if err != nil {
				return row.Workload{}, err
			}
			return workload(ctx, env, locker)
		})
}

// besideHeldLocks is freeLock on a Locker that holds many other locks throughout.
func besideHeldLocks(held, callers int) row.Row {
	return ownLockerRow("lock/"+by(callers).String(), func(ctx context.Context, env *contender.Env, locker *lock.Locker) (row.Workload, error) {
		list := newNames(env.Namespace, "held", held)
		leases := make([]*lock.Lease, held)
		err := forEach(ctx, held, func(ctx context.Context, i int) (err error) {
			leases[i], err = locker.Acquire(ctx, list.at(i))
			return err
		})
		if err != nil {
			return row.Workload{}, err
		}
		env.OnClose(func() error { // a lease lost in the meantime fails here
			return forEach(ctx, held, func(ctx context.Context, i int) error { return leases[i].Release(ctx) })
		})
		return row.Workload{Load: freeLockLoad(env, contender.Holding(locker), callers)}, nil
	})
}
