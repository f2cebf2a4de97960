package faultnet

import (
	"math/rand/v2"
	"time"
)

// faults are those that last until Heal. The zero value is a healthy link.
type faults struct {
	blackHole    chan struct{} // nil without one; closed by Heal
	refusing     bool
	rtt          time.Duration
	dropMessages bool
	dropChance   float64
	dice         *rand.Rand
}

// BlackHole makes existing and new connections silent in both directions.
// Whatever is sent meanwhile is lost.
func (l *Link) BlackHole() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.blackHole == nil {
		l.faults.blackHole = make(chan struct{})
	}
}

// Refuse closes all connections, and refuses new ones until Heal.
func (l *Link) Refuse() {
	l.mu.Lock()
	l.faults.refusing = true
	l.mu.Unlock()
	l.Cut()
}

// Delay adds half of rtt to each direction.
func (l *Link) Delay(rtt time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.rtt = rtt
}

// DropReplies gives each round trip this probability of reaching the server and
// then losing its replies, and its connection.
func (l *Link) DropReplies(probability float64, seed uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.dropChance, l.faults.dice = probability, rand.New(rand.NewPCG(seed, 0))
}

// DropMessages sets whether pub/sub messages are lost. Subscriptions are still
// confirmed, and PING still answered.
func (l *Link) DropMessages(drop bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults.dropMessages = drop
}

// Heal ends BlackHole, Refuse, Delay, DropReplies and DropMessages. Connections
// that lost bytes in a black hole are closed, being out of step; the rest go on.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.faults.blackHole != nil {
		close(l.faults.blackHole)
	}
	l.faults = faults{}
	l.cutLocked(func(r *relay) bool { return r.lostBytes })
}

// Cut closes all current connections.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutLocked(func(*relay) bool { return true })
}

// CutSubscriptions closes the current connections that have ever subscribed.
func (l *Link) CutSubscriptions() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutLocked(func(r *relay) bool { return r.subscriber })
}

// cutLocked spares a relay that holds a request: its client is gone already.
func (l *Link) cutLocked(chosen func(*relay) bool) {
	for r := range l.relays {
		if chosen(r) && !r.holding {
			r.close()
		}
	}
}

func (l *Link) currentFaults() faults {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.faults
}
