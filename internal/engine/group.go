package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

var errTimeout = errors.New("no reply within Options.Timeout")

// A group is the calls for which one caller is waiting. Lanes work on its own
// copies of them, so the caller can leave at any moment.
type group struct {
	timer *time.Timer
	done  chan struct{} // signalled when nothing is pending or time is up
	jobs  []job

	ctx      context.Context
	deadline mono.Time

	mu      sync.Mutex
	pending int
	left    bool // the caller has gone
}

// A job is one call on its way. Whoever has it, a queue, a batch or a retry
// timer, has it alone; the caller reads only the fields under the group's lock.
type job struct {
	Request
	group *group

	attempts int
	asking   *node // follow an ASK redirect to this node
	source   bool  // send the script's source: the node does not have it
	alone    bool  // do not merge

	// Under group.mu.
	result   Result
	flying   bool // sent and not answered
	doubtful bool // an earlier attempt may have run
	finished bool
}

func newGroup() *group {
	g := &group{done: make(chan struct{}, 1)}
	g.timer = time.AfterFunc(time.Hour, g.signal)
	g.timer.Stop()
	return g
}

func (g *group) signal() {
	select {
	case g.done <- struct{}{}:
	default:
	}
}

func (g *group) begin(ctx context.Context, calls []Call, timeout time.Duration) {
	g.ctx, g.deadline, g.pending = ctx, mono.Now()+timeout, len(calls)
	g.jobs = slices.Grow(g.jobs, len(calls))[:len(calls)]
	for i := range calls {
		g.jobs[i].Request, g.jobs[i].group = calls[i].Request, g
	}
	g.timer.Reset(timeout)
}

// wait hands out the results and reports whether the group can be used again.
func (g *group) wait(calls []Call) bool {
	signalled := true
	if cancelled := g.ctx.Done(); cancelled == nil {
		<-g.done
	} else {
		select {
		case <-g.done:
		case <-cancelled:
			signalled = false
		}
	}
	reusable := g.timer.Stop() && signalled

	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.jobs {
		j := &g.jobs[i]
		if j.finished {
			calls[i].Result = j.result
		} else {
			calls[i].Result = Result{Err: j.explain(g.lateError()), Resent: j.flying || j.doubtful}
		}
	}
	if !reusable {
		g.left = true
		return false
	}
	clear(g.jobs)
	g.ctx, g.jobs = nil, g.jobs[:0]
	return true
}

// lateError is the error of a call whose time is up.
func (g *group) lateError() error {
	if err := g.ctx.Err(); err != nil {
		return err
	}
	if deadline, ok := g.ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return unavailable(errTimeout)
}

// explain turns the failure of a job that must run at most once, and may have,
// into ErrOutcomeUnknown. That excludes ErrUnavailable, which invites a retry.
func (j *job) explain(err error) error {
	switch {
	case j.repeatable() || !j.flying && !j.doubtful:
		return err
	case errors.Is(err, wire.ErrUnavailable):
		return fmt.Errorf("%w: %s", wire.ErrOutcomeUnknown, err.Error())
	default:
		return fmt.Errorf("%w: %w", wire.ErrOutcomeUnknown, err)
	}
}

// takeOff marks the job as sent, unless its caller has gone.
func (j *job) takeOff() bool {
	g := j.group
	g.mu.Lock()
	defer g.mu.Unlock()
	j.flying = !g.left && g.ctx.Err() == nil
	return j.flying
}

// land records that an attempt is over, and whether it may have run.
func (j *job) land(doubtful bool) {
	j.group.mu.Lock()
	defer j.group.mu.Unlock()
	j.flying, j.doubtful = false, j.doubtful || doubtful
}

func (j *job) fail(err error) { j.finish(Result{Err: j.explain(err)}) }

// finish gives the job back to its caller; it must not be touched afterwards.
func (j *job) finish(r Result) {
	g := j.group
	g.mu.Lock()
	r.Resent = j.doubtful
	j.result, j.finished = r, true
	g.pending--
	last := g.pending == 0
	g.mu.Unlock()
	if last {
		g.signal()
	}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", wire.ErrUnavailable, cause) }
