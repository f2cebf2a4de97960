package engine

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

const (
	maxQueued     = 1 << 16
	maxBatchCalls = 2048
	maxBatchBytes = 256 << 10 // sent or expected back; more only swells the server's buffers

	// Two batches in flight keep client and server busy at once, and more would
	// only make them smaller. When the time goes to a long link or to a batch
	// that hangs, further ones spare callers the wait.
	nearBatches = 2
	farBatches  = 8
	farAway     = 250 * time.Microsecond
	hanging     = 20 * time.Millisecond
	// A batch can outlast the timeout only for a caller's longer deadline. So many may.
	maxOverdue = 64
)

var errQueueFull = unavailable(fmt.Errorf("%d calls are already waiting to be sent", maxQueued))

// A lane is a queue of jobs for one node. A job leaves at once if a worker is
// free, and otherwise with everything else that arrives before one is.
type lane struct {
	node       *node
	replyBytes atomic.Int64 // per call, lately

	mu       sync.Mutex
	queue    []*job
	busy     int // workers that are not idle
	starting int // busy workers that will look at the queue before they send
	idle     []chan struct{}
	flying   []mono.Time // when the batches in flight left
	stalled  bool        // a timer will look at the queue again
}

// push queues the jobs, or fails them.
func (l *lane) push(jobs ...*job) {
	l.mu.Lock()
	outage := l.node.outage.Load()
	for _, j := range jobs {
		switch {
		case outage != nil:
			j.fail(*outage)
		case len(l.queue) >= maxQueued && j.attempts == 0: // a retry was admitted before
			j.fail(errQueueFull)
		default:
			l.queue = append(l.queue, j)
		}
	}
	l.mu.Unlock()
	l.start()
}

// start puts a worker on the queue, if it needs one and may have one.
func (l *lane) start() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 || l.starting > 0 {
		return
	}
	if !l.mayGrow() {
		if !l.stalled {
			l.stalled = true
			time.AfterFunc(hanging, l.review)
		}
		return
	}
	l.busy++
	l.starting++
	if last := len(l.idle) - 1; last >= 0 {
		l.idle[last] <- struct{}{}
		l.idle = l.idle[:last]
	} else if !l.node.engine.tasks.Go(l.work) {
		l.busy--
		l.starting--
		l.failQueue(wire.ErrClosed)
	}
}

func (l *lane) mayGrow() bool {
	if l.busy < nearBatches {
		return true
	}
	hung, overdue := l.olderThan(hanging), l.olderThan(l.node.engine.Timeout)
	return l.busy < farBatches+min(overdue, maxOverdue) && (l.busy-hung < nearBatches || l.node.distance() > farAway)
}

func (l *lane) olderThan(age time.Duration) int {
	n, _ := slices.BinarySearch(l.flying, mono.Now()-age)
	return n
}

// review keeps a queue from depending on batches that may never come back.
func (l *lane) review() {
	l.mu.Lock()
	l.stalled = false
	l.failIfHopeless()
	overdue := l.olderThan(l.node.engine.Timeout) > 0
	l.mu.Unlock()
	if overdue {
		l.node.suspect()
	}
	l.start()
}

func (l *lane) failIfHopeless() {
	if l.node.engine.closed() {
		l.failQueue(wire.ErrClosed)
	} else if err := l.node.outage.Load(); err != nil {
		l.failQueue(*err)
	}
}

func (l *lane) failQueue(err error) {
	for _, j := range l.queue {
		j.fail(err)
	}
	l.queue = nil
}

func (l *lane) work() {
	b := batch{node: l.node}
	wake := make(chan struct{}, 1)
	for {
		if !l.take(&b, wake) {
			if !l.rest(wake) {
				return
			}
			continue
		}
		l.start()
		calls, bytes := b.send()
		if calls > 0 {
			l.replyBytes.Store(int64(bytes / calls))
		}

		l.mu.Lock()
		l.starting++
		i := slices.Index(l.flying, b.sent)
		l.flying = slices.Delete(l.flying, i, i+1)
		l.mu.Unlock()
		if b.settle(calls); calls > 1 {
			// Let the callers just answered make their next calls, so that the
			// first of them does not leave alone.
			runtime.Gosched()
		}
	}
}

// take moves the head of the queue into b. If there is none, the worker becomes idle.
func (l *lane) take(b *batch, wake chan struct{}) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.starting--
	if l.failIfHopeless(); len(l.queue) == 0 {
		l.busy--
		l.idle = append(l.idle, wake)
		return false
	}

	n, out, back := 0, 0, int(l.replyBytes.Load())
	for n < min(len(l.queue), maxBatchCalls) && out < maxBatchBytes {
		if n > 0 && n*back >= maxBatchBytes && l.queue[n].group != l.queue[n-1].group {
			break
		}
		out += l.queue[n].size()
		n++
	}
	b.jobs = append(b.jobs, l.queue[:n]...)
	rest := copy(l.queue, l.queue[n:])
	clear(l.queue[rest:])
	l.queue = l.queue[:rest]
	b.sent = mono.Now()
	l.flying = append(l.flying, b.sent)
	return true
}

// rest waits for work, and reports false if the worker should end instead.
func (l *lane) rest(wake chan struct{}) bool {
	select {
	case <-wake:
		return true
	case <-l.node.life.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.idle, wake); i >= 0 {
		l.idle = slices.Delete(l.idle, i, i+1)
		return false
	}
	<-wake
	return true
}
