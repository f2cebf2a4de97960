package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

const (
	probesToOpen  = 3
	probeInterval = 125 * time.Millisecond
	maxProbes     = 8 // at once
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

	inquiring atomic.Bool
	inTouch   atomic.Int64 // a mono.Time after which the node is known not to have been cut off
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
	return len(f.replicas.awaited)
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

	// Probes overlap, since each may hang on another dead connection of the client's pool.
	type outcome struct {
		err      error
		timedOut bool
	}
	outcomes, running, patience := make(chan outcome, maxProbes), 0, max(e.Timeout/2, time.Second)
	probe := func() {
		start := mono.Now()
		if running < maxProbes && e.tasks.Go(func() { outcomes <- outcome{n.probe(patience), mono.Since(start) >= patience} }) {
			running++
		}
	}
	// Silence is counted in ticks, which stop while this process is paused: that says nothing about the node.
	silence, refusals, failure := time.Duration(0), 0, errTimeout
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	e.cluster.refresh()
	for probe(); ; {
		select {
		case o := <-outcomes:
			if running, failure = running-1, o.err; failure == nil {
				n.restore()
				return
			}
			if !o.timedOut {
				refusals++
			}
			if refusals < probesToOpen {
				probe()
			}
		case <-ticker.C:
			silence += probeInterval
			e.cluster.refresh()
			probe()
		case <-n.life.Done():
			if !e.closed() { // its slots have another primary
				n.restore()
			}
			return
		}
		if refusals >= probesToOpen || silence >= e.Timeout/2 {
			n.trip(failure)
		}
	}
}

// trip opens the breaker.
func (n *node) trip(cause error) {
	err := unavailable(fmt.Errorf("circuit breaker open: %w", cause))
	if n.outage.Swap(&err) == nil {
		n.engine.Reporter.Warn(n.life, event.Event{Kind: event.BreakerOpened, Name: n.addr, Err: err})
	}
}

// restore closes it.
func (n *node) restore() {
	if n.outage.Swap(nil) != nil {
		n.fastest.Store(0)
		n.engine.Reporter.Emit(n.life, event.Event{Kind: event.BreakerClosed, Name: n.addr})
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
