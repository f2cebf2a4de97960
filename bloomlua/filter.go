package bloomlua

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/feature"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/wire"
)

var (
	// ErrBuilding means that another Build of the filter is under way.
	ErrBuilding = errors.New("bloomlua: another build is under way; use Ensure to wait for it")
	// ErrNotReady is RuleOut's error for a filter that answers Unknown.
	ErrNotReady = errors.New("bloomlua: the filter is not ready; build it")

	errNewer = errors.New("bloomlua: the filter was written by a newer version of redislua; upgrade this process, or Drop the filter")
)

// Answer is what a filter knows about an item.
type Answer uint8

// The answers.
const (
	Unknown Answer = iota // the filter cannot be trusted now; ask the database
	Maybe                 // the item was added, or is a false positive
	Absent                // the item was never added
)

func (a Answer) String() string {
	switch a {
	case Maybe:
		return "maybe"
	case Absent:
		return "absent"
	default:
		return "unknown"
	}
}

// Items per script, for about a millisecond each, and per exchange with the server.
const (
	checkPiece = 512
	addPiece   = 128
	window     = 16384
)

var (
	checkScript   = feature.Script("bloom_check")
	addScript     = feature.Script("bloom_add")
	addBothScript = feature.Script("bloom_add_both")
	statsScript   = feature.Script("bloom_stats")
	dropScript    = feature.Script("bloom_drop")
)

// Filter is a handle to a filter in Redis. It holds no parameters, so it follows
// a rebuild by itself. It is safe for concurrent use.
type Filter struct {
	core     *core.Core
	name     string
	keys     []string // the filter, its successor, and two for scratch
	reserved string
	progress func(Progress)
}

// New returns a handle to the filter with that name, which need not exist yet.
func New(r *redislua.Runner, name string) (*Filter, error) {
	c, err := feature.Core(r)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, errors.New("bloomlua: the name is empty; name the filter after what it holds")
	}
	if err := keyspace.CheckName("bloomlua: the name", name); err != nil {
		return nil, err
	}
	return &Filter{core: c, name: name, keys: c.Keys.Filter(name), reserved: c.Keys.Reserved(name)}, nil
}

// Check asks about one item. With an error, the answer is Unknown.
func (f *Filter) Check(ctx context.Context, item string) (Answer, error) {
	result := f.core.One(ctx, f.request(checkScript, []string{item}))
	return answer(result, 0), f.wrap("check", result.Err)
}

// CheckMany asks about any number of items. With an error, it still returns an
// answer for each: Unknown for those that it could not ask about.
func (f *Filter) CheckMany(ctx context.Context, items []string) ([]Answer, error) {
	answers := make([]Answer, len(items))
	for start := 0; start < len(items); start += window {
		part := items[start:min(start+window, len(items))]
		calls := f.calls(checkScript, part, checkPiece)
		f.core.Do(ctx, calls)
		for i := range part {
			answers[start+i] = answer(calls[i/checkPiece].Result, i%checkPiece)
		}
		for _, call := range calls {
			if call.Err != nil {
				return answers, f.wrap("check", call.Err)
			}
		}
	}
	return answers, nil
}

func answer(r engine.Result, i int) Answer {
	switch answers := r.Reply.At(1).Str; {
	case r.Err != nil || r.Reply.At(0).Int != 1 || i >= len(answers):
		return Unknown
	case answers[i] == '0':
		return Absent
	default:
		return Maybe
	}
}

// RuleOut is CheckMany as a cache needs it: it tells which items are Absent,
// and gives an error if any is Unknown.
func (f *Filter) RuleOut(ctx context.Context, items []string) ([]bool, error) {
	answers, err := f.CheckMany(ctx, items)
	if err == nil && slices.Contains(answers, Unknown) {
		err = ErrNotReady
	}
	absent := make([]bool, len(answers))
	for i, a := range answers {
		absent[i] = a == Absent
	}
	return absent, err
}

// Add adds any number of items, to a rebuild under way as well. On a filter
// that is not ready it does nothing, since the next build reads them from the
// database. After an error, call it again: an item may be Absent until then.
func (f *Filter) Add(ctx context.Context, items ...string) error {
	for part := range slices.Chunk(items, window) {
		calls := f.calls(addScript, part, addPiece)
		rebuilding, err := f.add(ctx, calls)
		if err == nil && len(rebuilding) > 0 {
			for i := range rebuilding {
				rebuilding[i].Script, rebuilding[i].Keys = addBothScript, f.keys[:2]
			}
			if refused, failure := f.add(ctx, rebuilding); len(refused) > 0 {
				err = errNewer
			} else {
				err = failure
			}
		}
		if err != nil {
			return f.wrap("add to", err)
		}
	}
	return nil
}

// add makes the calls and returns those that added nothing.
func (f *Filter) add(ctx context.Context, calls []engine.Call) ([]engine.Call, error) {
	f.core.Do(ctx, calls)
	refused := calls[:0]
	for _, call := range calls {
		switch {
		case call.Err != nil:
			return nil, call.Err
		case call.Reply.At(0).Int != 1:
			refused = append(refused, call)
		default:
			f.warnIfFull(ctx, call.Reply)
		}
	}
	return refused, nil
}

func (f *Filter) warnIfFull(ctx context.Context, reply wire.Reply) {
	if reply.At(1).Int == 1 {
		f.core.Reporter.Warn(ctx, event.Event{Kind: event.FilterFull, Name: f.name,
			Err: errors.New("the filter is past its capacity; build it with a larger one")})
	}
}

// Drop removes the filter and ends any build of it. Checks then answer Unknown.
func (f *Filter) Drop(ctx context.Context) error {
	return f.wrap("drop", f.core.One(ctx, confirmed(dropScript, f.keys[:2])).Err)
}

func (f *Filter) request(script *engine.Script, items []string) engine.Request {
	return engine.Request{
		Script: script, Key: f.keys[0], Args: []string{hashes(items)},
		Confirm: script == addScript, Alone: len(items) > 1,
	}
}

func (f *Filter) calls(script *engine.Script, items []string, piece int) []engine.Call {
	calls := make([]engine.Call, 0, (len(items)+piece-1)/piece)
	for part := range slices.Chunk(items, piece) {
		calls = append(calls, engine.Call{Request: f.request(script, part)})
	}
	return calls
}

// confirmed returns a write that the replicas must confirm.
func confirmed(script *engine.Script, keys []string, args ...string) engine.Request {
	return engine.Request{Script: script, Key: keys[0], Keys: keys, Args: args, Confirm: true}
}

func (f *Filter) wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s filter %q: %w", action, f.name, err)
}
