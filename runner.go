package redislua

import (
	"context"
	"errors"
	"fmt"

	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/wire"
)

// Driver connects a Runner to a Redis client. Get one from goredisdriver.New or rueidisdriver.New.
type Driver = wire.Driver

// Runner takes calls to Redis. Make one per client and share it: it is safe
// for concurrent use, and the more calls it carries the better it batches.
type Runner struct{ handle }

type handle = core.Handle

// New returns a Runner. It does not use the network, so it succeeds while Redis is down.
func New(d Driver, o Options) (*Runner, error) {
	if d == nil {
		return nil, errors.New("redislua: the Driver is nil; get one from goredisdriver.New or rueidisdriver.New")
	}
	client, err := d.Describe()
	if err != nil {
		return nil, fmt.Errorf("redislua: %w", err)
	}
	config, keys, err := o.resolve()
	if err != nil {
		return nil, err
	}
	config.Driver, config.Cluster = d, client.Cluster
	return &Runner{core.New(config, keys)}, nil
}

// Close stops the Runner and everything made from it, and leaves the client open.
// Leases end with lock.ErrLost, and their locks lapse within their TTL, since a
// holder may still be at work. Cache invalidations that have not reached Redis
// are tried once more, and the error tells of those that are still owed.
func (r *Runner) Close() error { return core.Of(r).Close() }

// Run runs a script with the given KEYS and ARGV. On a Cluster the keys must be in one slot.
func (r *Runner) Run(ctx context.Context, s *Script, keys []string, args ...string) (Reply, error) {
	call := Call{s, keys, args}
	if err := s.validate(); err != nil {
		return Reply{}, err
	}
	result := call.result(core.Of(r).One(ctx, call.request()))
	return result.Reply, result.Err
}

// Call is one run of a script.
type Call struct {
	Script *Script
	Keys   []string
	Args   []string
}

// Result is the outcome of a Call.
type Result struct {
	Reply Reply
	Err   error
}

// RunMany runs any number of calls, in any slots, in few round trips. They are
// independent: they run in no particular order, and each has its own Result.
func (r *Runner) RunMany(ctx context.Context, calls []Call) []Result {
	sent := make([]engine.Call, 0, len(calls))
	for _, call := range calls {
		if call.Script.validate() == nil {
			sent = append(sent, engine.Call{Request: call.request()})
		}
	}
	core.Of(r).Do(ctx, sent)

	results := make([]Result, len(calls))
	for i, call := range calls {
		if results[i].Err = call.Script.validate(); results[i].Err == nil {
			results[i], sent = call.result(sent[0].Result), sent[1:]
		}
	}
	return results
}

// request copies the caller's slices, which it may change as soon as it stops waiting.
func (c Call) request() engine.Request {
	words := make([]string, 0, len(c.Keys)+len(c.Args))
	words = append(append(words, c.Keys...), c.Args...)
	request := engine.Request{
		Script: engine.ScriptOf(c.Script),
		Keys:   words[:len(c.Keys)], Args: words[len(c.Keys):],
		Lane: engine.User,
	}
	if len(c.Keys) > 0 {
		request.Key = c.Keys[0]
	}
	return request
}

func (c Call) result(r engine.Result) Result {
	if r.Err != nil {
		return Result{Err: fmt.Errorf("script %q: %w", c.Script.Name(), r.Err)}
	}
	return Result{Reply: Reply{r.Reply}}
}
