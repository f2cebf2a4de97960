// Package tasks owns background goroutines, so that they can be stopped and joined.
package tasks

import (
	"context"
	"sync"
	"time"
)

// Group is a set of goroutines with a common end.
type Group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	running int
	drained chan struct{} // made by Stop
}

// New returns a running group.
func New() *Group {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context ends when the group is stopped.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs fn in the group. Once the group has drained, it reports false and fn does not run.
func (g *Group) Go(fn func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained != nil && g.running == 0 {
		return false
	}
	g.running++
	go func() {
		defer g.done()
		fn()
	}()
	return true
}

func (g *Group) done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.drained != nil && g.running == 0 {
		close(g.drained)
	}
}

// Stop ends the group's context and waits for its goroutines, for at most
// limit: one may be inside a user's function. Call it once.
func (g *Group) Stop(cause error, limit time.Duration) {
	g.cancel(cause)
	g.mu.Lock()
	g.drained = make(chan struct{})
	idle := g.running == 0
	g.mu.Unlock()
	if idle {
		return
	}
	select {
	case <-g.drained:
	case <-time.After(limit):
	}
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
