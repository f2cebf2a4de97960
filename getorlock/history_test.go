package getorlock_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/redislua/redislua/getorlock"
)

// An access is a write or a read of one version of a row. Every third version is a deletion.
type access struct {
	key     string
	write   bool
	version int
}

const deleted = -1 // what a read knows of a deletion's version

// noOlderData says that a read returns the last acknowledged version or a later
// one. It is weaker than a register: while a write is under way, reads may see
// the old row and the new in any order.
var noOlderData = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(access).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		acknowledged, a := state.(int), input.(access)
		if a.write {
			return true, max(acknowledged, a.version)
		}
		return a.version >= acknowledged, acknowledged
	},
}

// A ledger is a database of versions, and the history of its use through caches.
type ledger struct {
	start   time.Time
	setting sync.Mutex // Set needs its calls in the order of their commits

	mu       sync.Mutex
	versions map[string]int
	history  []porcupine.Operation
}

func (l *ledger) advance(key string, by int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.versions[key] += by
	return l.versions[key]
}

func (l *ledger) loadMany(_ context.Context, keys []string) (map[string]string, error) {
	rows := map[string]string{}
	for _, key := range keys {
		if value, err := row(l.advance(key, 0)); err == nil {
			rows[key] = value
		}
	}
	time.Sleep(time.Duration(len(rows)) * 4 * time.Millisecond)
	return rows, nil
}

func row(version int) (string, error) {
	if version%3 == 0 {
		return "", getorlock.ErrNotFound
	}
	return strconv.Itoa(version), nil
}

func (l *ledger) record(began time.Duration, a access) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.version == deleted { // at best it was the latest deletion
		a.version = l.versions[a.key] / 3 * 3
	}
	l.history = append(l.history, porcupine.Operation{Input: a, Call: int64(began), Return: int64(time.Since(l.start))})
}

func (l *ledger) read(began time.Duration, key, value string) {
	version, err := strconv.Atoi(value)
	if err != nil {
		version = deleted
	}
	l.record(began, access{key: key, version: version})
}

// step makes one random call.
func (l *ledger) step(ctx context.Context, c *cache, random *rand.Rand, keys []string) (err error) {
	key, began := keys[random.IntN(len(keys))], time.Since(l.start)
	version := 0
	switch choice := random.IntN(12); {
	case choice < 6:
		var value string
		value, err = c.Get(ctx, key)
		l.read(began, key, value)
	case choice < 9:
		var rows map[string]string
		rows, err = c.GetMany(ctx, keys)
		for _, key := range keys {
			l.read(began, key, rows[key])
		}
	case key == keys[0]:
		l.setting.Lock()
		defer l.setting.Unlock()
		version = l.advance(key, 1)
		if value, missing := row(version); missing == nil {
			err = c.Set(ctx, key, value)
		} else {
			err = c.Invalidate(ctx, key)
		}
	case choice == 9:
		_, err = c.Update(ctx, key, func(context.Context) (string, error) {
			version = l.advance(key, 1)
			return row(version)
		})
	default:
		version = l.advance(key, 1)
		err = c.Invalidate(ctx, key)
	}
	if version > 0 {
		l.record(began, access{key: key, write: true, version: version})
	}
	return err
}

func TestNoConcurrentHistoryHasAReadOlderThanAnAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	for seed, c := range []config{
		{},
		{TTL: 5 * time.Millisecond, StaleWhile: time.Hour, StaleIfError: time.Hour},
		{TTL: 20 * time.Millisecond, RefreshAhead: 5 * time.Millisecond, SlideUpTo: 50 * time.Millisecond},
	} {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			each(t, func(t *testing.T, w *world) { checkHistory(t, w, c, uint64(seed)) })
		})
	}
}

func checkHistory(t *testing.T, w *world, c config, seed uint64) {
	l := &ledger{start: time.Now(), versions: map[string]int{}}
	c.LoadMany = l.loadMany
	var callers sync.WaitGroup
	for process := range uint64(3) {
		shared := w.process(c)
		for caller := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, process*3+caller))
			callers.Go(func() {
				for range 100 {
					if err := l.step(w.ctx, shared, random, []string{"a", "b", "c"}); err != nil && !errors.Is(err, getorlock.ErrNotFound) {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	callers.Wait()
	equal(t, "the verdict", porcupine.CheckOperationsTimeout(noOlderData, l.history, patience), porcupine.Ok)
}
