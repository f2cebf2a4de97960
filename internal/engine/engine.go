// Package engine takes calls to Redis. It routes them to their node, sends
// concurrent ones as one pipeline, merges those that can share a command,
// re-sends what may be re-sent, and returns to each caller on time.
package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/report"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

// A caller's long list of calls goes in windows, each with a timeout of its own.
const (
	windowCalls = 2048
	windowBytes = 256 << 10
)

// longestWait keeps a far-off deadline from overflowing the clock.
const longestWait = 10 * 365 * 24 * time.Hour

// Config is what an Engine needs.
type Config struct {
	Driver   wire.Driver
	Cluster  bool
	Timeout  time.Duration
	Replicas int // how many must confirm a write: 0 for all that are online, negative for none
	Reporter *report.Reporter
}

// Engine is safe for concurrent use.
type Engine struct {
	Config
	tasks   *tasks.Group
	groups  sync.Pool
	seed    *node // the only node, or any node of a Cluster
	cluster topology
}

// New returns an Engine. It does not use the network until the first call.
func New(c Config) *Engine {
	e := &Engine{Config: c, tasks: tasks.New()}
	e.groups.New = func() any { return newGroup() }
	e.seed = newNode(e, "")
	e.cluster.init(e)
	return e
}

// Close fails further calls and joins the Engine's goroutines.
func (e *Engine) Close() { e.tasks.Stop(wire.ErrClosed, 2*e.Timeout) }

func (e *Engine) closed() bool { return e.tasks.Context().Err() != nil }

// One makes a single call.
func (e *Engine) One(ctx context.Context, r Request) Result {
	calls := [1]Call{{Request: r}}
	e.run(ctx, calls[:])
	return calls[0].Result
}

// Do makes the calls, in no particular order, and sets the Result of each.
func (e *Engine) Do(ctx context.Context, calls []Call) {
	if e.Cluster && window(calls) < len(calls) && e.cluster.await(ctx, e.Timeout) == nil {
		e.doByNode(ctx, calls)
	} else {
		e.doInWindows(ctx, calls)
	}
}

// doByNode gives each node windows of its own, so that one that hangs holds up no other.
func (e *Engine) doByNode(ctx context.Context, calls []Call) {
	owners, shares := make([]Node, len(calls)), map[Node][]Call{}
	for i, call := range calls {
		owners[i] = e.Owner(call.Key)
		shares[owners[i]] = append(shares[owners[i]], call)
	}
	var nodes sync.WaitGroup
	for _, share := range shares {
		nodes.Go(func() { e.doInWindows(ctx, share) })
	}
	nodes.Wait()
	for i, owner := range owners {
		calls[i].Result, shares[owner] = shares[owner][0].Result, shares[owner][1:]
	}
}

func (e *Engine) doInWindows(ctx context.Context, calls []Call) {
	for len(calls) > 0 {
		n := window(calls)
		e.run(ctx, calls[:n])
		calls = calls[n:]
	}
}

func window(calls []Call) (n int) {
	for size := 0; n < min(len(calls), windowCalls) && size < windowBytes; n++ {
		size += calls[n].size()
	}
	return n
}

func (e *Engine) run(ctx context.Context, calls []Call) {
	timeout := e.Timeout
	if calls[0].Lane == User {
		if deadline, ok := ctx.Deadline(); ok {
			timeout = min(time.Until(deadline), longestWait)
		}
	}
	if err := e.ready(ctx); err != nil {
		for i := range calls {
			calls[i].Result = Result{Err: err}
		}
		return
	}

	g := e.groups.Get().(*group)
	g.begin(ctx, calls, timeout)
	if err := e.cluster.await(ctx, e.Timeout); err != nil {
		for i := range g.jobs {
			g.jobs[i].finish(Result{Err: err})
		}
	} else {
		e.submit(g.jobs)
	}
	if g.wait(calls) {
		e.groups.Put(g)
	}
}

func (e *Engine) ready(ctx context.Context) error {
	if e.closed() {
		return wire.ErrClosed
	}
	return ctx.Err()
}

// submit queues each lane's jobs in one step, so that they leave together.
func (e *Engine) submit(jobs []job) {
	if len(jobs) == 1 {
		e.submitOne(&jobs[0])
		return
	}
	shares := map[*lane][]*job{}
	for i := range jobs {
		if l := e.laneOf(&jobs[i]); l != nil {
			if shares[l] == nil {
				shares[l] = make([]*job, 0, len(jobs)/(len(shares)+1))
			}
			shares[l] = append(shares[l], &jobs[i])
		}
	}
	for l, share := range shares {
		l.push(share...)
	}
}

func (e *Engine) submitOne(j *job) {
	if l := e.laneOf(j); l != nil {
		l.push(j)
	}
}

// laneOf returns the job's lane, or fails the job and returns nil.
func (e *Engine) laneOf(j *job) *lane {
	n, err := e.route(j)
	if err != nil {
		j.fail(err)
		return nil
	}
	return n.laneFor(j)
}

func (e *Engine) route(j *job) (*node, error) {
	switch {
	case j.Node.node != nil:
		return j.Node.node, nil
	case j.asking != nil:
		return j.asking, nil
	case !e.Cluster:
		return e.seed, nil
	}
	s := slot(j.Key)
	for _, key := range j.Keys {
		if slot(key) != s {
			return nil, wire.ErrCrossSlot
		}
	}
	if n := e.cluster.slots[s].Load(); n != nil {
		return n, nil
	}
	e.cluster.refresh()
	return nil, unavailable(errors.New("no Cluster node serves the key's slot"))
}

// Node is a primary, for commands that have no key.
type Node struct{ node *node }

// Addr is the node's address, which is empty outside a Cluster.
func (n Node) Addr() string { return n.node.addr }

// Up reports whether the node's breaker is closed.
func (n Node) Up() bool { return n.node.outage.Load() == nil }

// Owner returns the node that owns key, or the zero Node if that is not known.
func (e *Engine) Owner(key string) Node {
	if !e.Cluster {
		return Node{e.seed}
	}
	return Node{e.cluster.slots[slot(key)].Load()}
}

// Primaries returns every node that owns keys.
func (e *Engine) Primaries(ctx context.Context) ([]Node, error) {
	if !e.Cluster {
		return []Node{{e.seed}}, nil
	}
	if err := e.cluster.await(ctx, e.Timeout); err != nil {
		return nil, err
	}
	return *e.cluster.primaries.Load(), nil
}

// Now estimates, as Result.Now does, the clock of the server that owns key.
// It uses the network only if that server's clock has not been read lately.
func (e *Engine) Now(ctx context.Context, key string) (int64, error) {
	if n := e.Owner(key).node; n != nil {
		if facts := n.facts.Load(); facts != nil && mono.Since(facts.at) < time.Minute {
			return facts.now(), nil
		}
	}
	result := e.One(ctx, Request{Key: key, Command: []string{"TIME"}})
	return result.Now, result.Err
}
