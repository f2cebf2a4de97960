package lock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redislua/redislua/internal/engine"
)

// State is a lock at one moment.
type State struct {
	Holders []Party // at most 500, the newest first
	Waiters []Party // at most 500, in order
	// Waiting is the length of the whole queue, which may include waiters that
	// have died and not yet been dropped.
	Waiting int
}

// Party is a holder or a waiter.
type Party struct {
	Owner     string // as Lease.Owner
	Shared    bool
	Segmented bool

	// For holders only.
	Fence   uint64
	Segment int
	Left    time.Duration // until the hold ends, unless it is renewed
}

// Inspect shows who holds a lock and who waits for it.
func (l *Locker) Inspect(ctx context.Context, name string) (State, error) {
	if err := checkName(name); err != nil {
		return State{}, err
	}
	result := l.core.One(ctx, engine.Request{Script: inspectScript, Key: l.core.Keys.Lock(name), Args: []string{"500"}})
	if result.Err != nil {
		return State{}, fmt.Errorf("inspect %q: %w", name, result.Err)
	}
	state := State{Waiting: int(result.Reply.At(1).Int)}
	for row := range slices.Chunk(result.Reply.Items[2:], 6) {
		mode := row[2].Str
		party := Party{
			Owner: row[1].Str, Shared: mode == sharedMode, Segmented: mode != sharedMode && mode != exclusiveMode,
			Fence: uint64(row[3].Int), Segment: int(row[4].Int), Left: time.Duration(row[5].Int) * time.Millisecond,
		}
		if row[0].Int == 1 {
			state.Holders = append(state.Holders, party)
		} else {
			state.Waiters = append(state.Waiters, party)
		}
	}
	return state, nil
}
