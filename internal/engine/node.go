package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

const (
	probesToOpen  = 3
	probeInterval = 100 * time.Millisecond
)

// A node is one primary: its lanes, what is known about it, and its breaker.
type node struct {
	engine *Engine
	addr   string
	lanes  [laneCount]lane

	life   context.Context // ends when the node leaves the Cluster or the Engine closes
	retire context.CancelFunc

	facts   atomic.Pointer[facts]
	fastest atomic.Int64 // the quickest round trip seen, in nanoseconds
	probing atomic.Bool
	outage  atomic.Pointer[error] // set while the breaker is open
}

func newNode(e *Engine, addr string) *node {
	n := &node{engine: e, addr: addr}
	n.life, n.retire = context.WithCancel(e.tasks.Context())
	for i := range n.lanes {
		n.lanes[i].node = n
	}
	return n
}

func (n *node) laneFor(j *job) *lane {
	if j.Lane == Main && j.Confirm && n.quorum(n.facts.Load()) > 0 {
		return &n.lanes[synced]
	}
	return &n.lanes[j.Lane]
}

// quorum is the number of replicas that must confirm a write.
func (n *node) quorum(f *facts) int {
	if n.engine.Replicas != 0 || f == nil {
		return max(n.engine.Replicas, 0)
	}
	return f.replicas
}

func (n *node) distance() time.Duration { return time.Duration(n.fastest.Load()) }

func (n *node) measure(roundTrip time.Duration) {
	if known := n.distance(); known == 0 || roundTrip < known {
		n.fastest.Store(int64(roundTrip))
	}
}

// suspect has the node probed after a failure. Only probes open and close the
// breaker: a lost reply or a slow script is no outage, and no caller has to
// wait for a timeout to find out that an outage is over.
func (n *node) suspect() {
	if n.probing.CompareAndSwap(false, true) {
		n.engine.tasks.Go(n.watch)
	}
}

func (n *node) watch() {
	defer n.probing.Store(false)
	e := n.engine
	// What answers next may be another server, with another clock and other replicas.
	if known := n.facts.Load(); known != nil {
		outdated := *known
		outdated.at -= time.Minute
		n.facts.CompareAndSwap(known, &outdated)
	}
	start, patience := mono.Now(), e.Timeout/2
	for failures := 1; n.life.Err() == nil; failures++ {
		e.cluster.refresh()
		err := n.probe(patience)
		if err == nil {
			if n.outage.Swap(nil) != nil {
				n.fastest.Store(0)
				e.Reporter.Emit(n.life, event.Event{Kind: event.BreakerClosed, Name: n.addr})
			}
			return
		}
		if failures < probesToOpen && mono.Since(start) < patience {
			continue
		}
		err = unavailable(fmt.Errorf("circuit breaker open: %w", err))
		if n.outage.Swap(&err) == nil {
			e.Reporter.Warn(n.life, event.Event{Kind: event.BreakerOpened, Name: n.addr, Err: err})
		}
		patience = max(e.Timeout/2, time.Second)
		tasks.Sleep(n.life, probeInterval)
	}
}

func (n *node) probe(patience time.Duration) error {
	sent := mono.Now()
	return n.learn(n.ask(patience, appendProbes(nil)), sent)
}

// ask sends commands past the lanes and the breaker.
func (n *node) ask(patience time.Duration, commands []wire.Command) []wire.Command {
	ctx, cancel := context.WithTimeout(n.life, patience)
	defer cancel()
	n.engine.Driver.Send(ctx, n.addr, commands)
	return commands
}
