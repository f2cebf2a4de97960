package faultnet

import (
	"net"
	"time"
)

// laneDepth is how many chunks can be under way before the sender has to wait.
const laneDepth = 1024

// lane carries bytes in one direction, in order and as late as Delay says. One
// goroutine sends on it, and another runs deliver.
type lane struct {
	link    *Link
	to      net.Conn
	pending []byte
	chunks  chan chunk
}

type chunk struct {
	bytes []byte
	due   time.Time
}

func newLane(l *Link, to net.Conn) *lane {
	return &lane{link: l, to: to, chunks: make(chan chunk, laneDepth)}
}

// add collects frames until flush, so that a pipeline stays in one piece.
func (ln *lane) add(f frame) { ln.pending = append(ln.pending, f.raw...) }

func (ln *lane) flush() {
	if len(ln.pending) > 0 {
		ln.chunks <- chunk{ln.pending, time.Now().Add(ln.link.currentFaults().rtt / 2)}
		ln.pending = nil
	}
}

// end closes the connection once all that was added has been delivered.
func (ln *lane) end() {
	ln.flush()
	close(ln.chunks)
}

func (ln *lane) deliver() {
	for c := range ln.chunks {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ln.link.closed:
			}
		}
		// The goroutine that reads this connection sees its failure too.
		_, _ = ln.to.Write(c.bytes)
	}
	_ = ln.to.Close()
}
