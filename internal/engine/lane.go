package engine

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

const (
	maxQueued     = 1 << 16
	maxBatchCalls = 2048
	maxBatchBytes = 1 << 20

	// Two batches in flight keep client and server busy at once, and more would
	// only make them smaller. When the time goes to a long link or to a batch
	// that hangs, further ones spare callers the wait.
	nearBatches = 2
	maxBatches  = 8
	farAway     = 250 * time.Microsecond
	hanging     = 20 * time.Millisecond
)

var errQueueFull = unavailable(fmt.Errorf("%d calls are already waiting to be sent", maxQueued))

// A lane is a queue of jobs for one node. A job leaves at once if a worker is
// free, and otherwise with everything else that arrives before one is.
type lane struct {
	node *node

	mu       sync.Mutex
	queue    []*job
	busy     int // workers that are not idle
	starting int // busy workers that will look at the queue before they send
	idle     []chan struct{}
	lastSent mono.Time
}

func (l *lane) push(j *job) error {
	if err := l.node.outage.Load(); err != nil {
		return *err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueued && j.attempts == 0 { // a retry was admitted before
		return errQueueFull
	}
	l.queue = append(l.queue, j)
	return nil
}

// start puts a worker on the queue, if it needs one and may have one.
func (l *lane) start() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 || l.starting > 0 || !l.mayGrow() {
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
	return l.busy < nearBatches ||
		l.busy < maxBatches && (l.node.distance() > farAway || mono.Since(l.lastSent) > hanging)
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
		b.send()

		l.mu.Lock()
		l.starting++
		l.mu.Unlock()
		if b.settle() > 1 {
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
	if l.node.engine.closed() {
		l.failQueue(wire.ErrClosed)
	} else if err := l.node.outage.Load(); err != nil {
		l.failQueue(*err)
	}
	if len(l.queue) == 0 {
		l.busy--
		l.idle = append(l.idle, wake)
		return false
	}

	n, size := 0, 0
	for n < min(len(l.queue), maxBatchCalls) && size < maxBatchBytes {
		size += l.queue[n].size()
		n++
	}
	b.jobs = append(b.jobs, l.queue[:n]...)
	rest := copy(l.queue, l.queue[n:])
	clear(l.queue[rest:])
	l.queue = l.queue[:rest]
	l.lastSent = mono.Now()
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
	for i, idle := range l.idle {
		if idle == wake {
			l.idle = append(l.idle[:i], l.idle[i+1:]...)
			return false
		}
	}
	<-wake
	return true
}
