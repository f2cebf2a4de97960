package lock

import (
	"container/list"
	"time"

	"github.com/redislua/redislua/internal/mono"
)

const (
	slowPoll = aliveFor / 4          // while messages arrive
	fastPoll = 10 * time.Millisecond // while they do not
)

// A room is this process's waiters for one lock, in the server's order. Only
// those who may be next poll: that keeps all of them alive, and finds a grant
// whose message was lost, at a cost that does not depend on their number.
type room struct {
	key   string
	seats list.List
	timer *time.Timer
	due   mono.Time
}

// A seat is a waiter's place in a room.
type seat struct {
	signals  chan string // a grant's details, or "" to poll
	passable bool        // it skips segments, so the next may be served first
	asked    bool        // it has been told to poll, and has not yet sat down again
	number   int64       // of arrival, as the server gave it
	room     *room
	element  *list.Element
}

// pollAfter is the time to the next poll, given when the server expects a change.
func pollAfter(listening bool, change time.Duration) time.Duration {
	if listening {
		return min(slowPoll, change+time.Millisecond)
	}
	return min(fastPoll, change+time.Millisecond)
}

// sit puts s where the server has it, and sees to a poll within the given time.
func (l *Locker) sit(key string, s *seat, number int64, poll time.Duration) {
	l.core.Hub.Connect()
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.rooms[key]
	if r == nil {
		r = &room{key: key, due: mono.Now() + poll}
		r.timer = time.AfterFunc(poll, func() { l.poll(r) })
		l.rooms[key] = r
	}
	r.pollWithin(poll)
	s.asked = false
	if s.number == number {
		return
	}
	if s.room != nil {
		// The server had forgotten this waiter, and so perhaps the next ones.
		r.seats.Remove(s.element)
		r.nudge(2)
	}
	s.room, s.number = r, number
	before := r.seats.Back()
	for before != nil && before.Value.(*seat).number > number {
		before = before.Prev()
	}
	if before == nil {
		s.element = r.seats.PushFront(s)
	} else {
		s.element = r.seats.InsertAfter(s, before)
	}
}

// stand takes s out of its room, if it is in one. With news, what it found out
// by polling may concern the next ones too; each passes that on to two more.
func (l *Locker) stand(s *seat, news bool) {
	if s == nil || s.room == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := s.room
	r.seats.Remove(s.element)
	s.room = nil
	switch {
	case r.seats.Len() == 0:
		r.timer.Stop()
		delete(l.rooms, r.key)
	case news:
		r.nudge(2)
	case s.asked: // its poll may not have been sent, and has not timed the next
		r.pollWithin(fastPoll)
	}
}

func (r *room) pollWithin(d time.Duration) {
	if due := mono.Now() + d; due < r.due {
		r.due = due
		r.timer.Reset(d)
	}
}

func (l *Locker) poll(r *room) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.seats.Len() > 0 {
		r.nudge(1)
		r.due = mono.Now() + slowPoll
		r.timer.Reset(slowPoll)
	}
}

// nudge has the first n waiters poll, not counting those who can be passed or are at it already.
func (r *room) nudge(n int) {
	const lookAhead = 32 // as in the scripts
	for e, seen := r.seats.Front(), 0; e != nil && n > 0 && seen < lookAhead; e, seen = e.Next(), seen+1 {
		s := e.Value.(*seat)
		if s.asked {
			continue
		}
		s.asked = true
		select {
		case s.signals <- "":
		default:
		}
		if !s.passable {
			n--
		}
	}
}
