package faultnet

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Drop is the loss of one reply, armed by DropReply.
type Drop struct {
	match string
	fired atomic.Bool
}

// Fired reports whether the reply has been lost yet.
func (d *Drop) Fired() bool { return d.fired.Load() }

// DropReply lets the next matching request run, then loses its reply and closes
// its connection. A request that the server answers with NOSCRIPT or a Cluster
// redirection did not run: that reply passes, and the drop stays armed.
func (l *Link) DropReply(match string) *Drop {
	d := &Drop{match: strings.ToLower(match)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drops = append(l.drops, d)
	return d
}

func (l *Link) dropsMatchingLocked(text string) []*Drop {
	l.drops = slices.DeleteFunc(l.drops, (*Drop).Fired)
	return slices.DeleteFunc(slices.Clone(l.drops), func(d *Drop) bool { return !strings.Contains(text, d.match) })
}

// fireOne fires the first of drops that has not fired, if there is one.
func fireOne(drops []*Drop) bool {
	return slices.ContainsFunc(drops, func(d *Drop) bool { return d.fired.CompareAndSwap(false, true) })
}

// hold is the delay of one request, armed by HoldRequest.
type hold struct {
	match    string
	released chan struct{}
	finished chan struct{} // closed once the request has run, or never can
}

// HoldRequest keeps the next matching request from the server, and closes the
// client's connection, losing whatever followed on it. release delivers the
// request, late, and returns once the server has answered it or is gone. If
// nothing has matched by then, release only disarms the hold.
func (l *Link) HoldRequest(match string) (release func()) {
	h := &hold{match: strings.ToLower(match), released: make(chan struct{}), finished: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds = append(l.holds, h)
	return sync.OnceFunc(func() {
		l.mu.Lock()
		unused := l.takeHoldLocked(func(armed *hold) bool { return armed == h })
		l.mu.Unlock()
		if unused == nil {
			close(h.released)
			<-h.finished
		}
	})
}

// Held returns how many requests HoldRequest has caught, released or not.
func (l *Link) Held() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

func (l *Link) takeHoldLocked(chosen func(*hold) bool) *hold {
	i := slices.IndexFunc(l.holds, chosen)
	if i < 0 {
		return nil
	}
	h := l.holds[i]
	l.holds = slices.Delete(l.holds, i, i+1)
	return h
}
