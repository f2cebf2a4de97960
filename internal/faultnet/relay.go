package faultnet

import (
	"bufio"
	"net"
	"strings"
	"sync"
)

// readBuffer is large enough for a pipeline to be read, and so judged, at once.
const readBuffer = 256 << 10

// relay is one connection through a link.
type relay struct {
	link           *Link
	client, server net.Conn
	repliesEnded   chan struct{}

	// The link's mutex guards the rest.
	unanswered []request
	subscriber bool
	lostBytes  bool
	holding    bool
}

// request is what must be known of a request when its reply comes.
type request struct {
	subscription bool
	last         bool // the relay ends in place of passing the reply on
	drops        []*Drop
}

type verdict int

const (
	pass verdict = iota
	lose
	hangUp
)

func (r *relay) run() {
	toServer, toClient := newLane(r.link, r.server), newLane(r.link, r.client)
	var wg sync.WaitGroup
	wg.Go(toServer.deliver)
	wg.Go(toClient.deliver)
	wg.Go(func() { r.forwardRequests(toServer) })
	wg.Go(func() { r.forwardReplies(toClient) })
	wg.Wait()
}

func (r *relay) close() {
	_ = r.client.Close()
	_ = r.server.Close()
}

func (r *relay) forwardRequests(out *lane) {
	defer out.end()
	in := bufio.NewReaderSize(r.client, readBuffer)
	for {
		opensRoundTrip := in.Buffered() == 0
		if opensRoundTrip {
			out.flush()
		}
		f, err := readFrame(in)
		if err != nil {
			return
		}
		v, h := r.judgeRequest(f, opensRoundTrip)
		switch v {
		case pass:
			out.add(f)
		case hangUp:
			r.deliverLate(out, f, h)
			return
		}
	}
}

// judgeRequest returns a hold with the verdict hangUp.
func (r *relay) judgeRequest(f frame, opensRoundTrip bool) (verdict, *hold) {
	l, text := r.link, f.text()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.countLocked(text)
	if r.swallowsLocked() {
		return lose, nil
	}
	req := request{subscription: f.changesSubscription()}
	r.subscriber = r.subscriber || req.subscription
	h := l.takeHoldLocked(func(h *hold) bool { return strings.Contains(text, h.match) })
	if h != nil {
		l.held++
		r.holding, req.last = true, true
		r.unanswered = append(r.unanswered, req)
		return hangUp, h
	}
	req.drops = l.dropsMatchingLocked(text)
	req.last = opensRoundTrip && l.faults.dice != nil && l.faults.dice.Float64() < l.faults.dropChance
	r.unanswered = append(r.unanswered, req)
	return pass, nil
}

func (r *relay) deliverLate(out *lane, f frame, h *hold) {
	defer close(h.finished)
	out.flush()
	_ = r.client.Close()
	select {
	case <-h.released:
		out.add(f)
		out.flush()
		<-r.repliesEnded
	case <-r.repliesEnded:
	}
}

func (r *relay) forwardReplies(out *lane) {
	defer close(r.repliesEnded)
	defer out.end()
	in := bufio.NewReaderSize(r.server, readBuffer)
	for {
		if in.Buffered() == 0 {
			out.flush()
		}
		f, err := readFrame(in)
		if err != nil {
			r.outwaitBlackHole()
			return
		}
		switch r.judgeReply(f) {
		case pass:
			out.add(f)
		case hangUp:
			return
		}
	}
}

func (r *relay) judgeReply(f frame) verdict {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	if r.swallowsLocked() {
		return lose
	}
	if r.subscriber && f.isMessage() {
		if r.link.faults.dropMessages {
			return lose
		}
		return pass
	}
	if !r.answersOldestLocked(f) {
		return pass
	}
	req := r.unanswered[0]
	r.unanswered = r.unanswered[1:]
	if r.holding {
		// Only the held request, the final one, may end the relay.
		req = request{last: len(r.unanswered) == 0}
	}
	if req.last || !f.asksForResend() && fireOne(req.drops) {
		return hangUp
	}
	return pass
}

// answersOldestLocked tells a reply from what the server says unasked. Of the
// confirmations of a subscription, one for each channel, the first is the reply.
func (r *relay) answersOldestLocked(f frame) bool {
	switch {
	case len(r.unanswered) == 0:
		return false
	case r.subscriber && f.changesSubscription():
		return r.unanswered[0].subscription
	default:
		return !f.isPush()
	}
}

// swallowsLocked reports whether a frame is lost to a black hole. One that has
// lost a frame must lose the rest, even those read just before Heal closed it.
func (r *relay) swallowsLocked() bool {
	r.lostBytes = r.lostBytes || r.link.faults.blackHole != nil && !r.holding
	return r.lostBytes
}

// outwaitBlackHole keeps the end of the server's connection from the client
// while the link is silent.
func (r *relay) outwaitBlackHole() {
	if healed := r.link.currentFaults().blackHole; healed != nil {
		select {
		case <-healed:
		case <-r.link.closed:
		}
	}
}
