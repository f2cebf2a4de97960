package drill

import (
	"sort"
	"sync"
	"testing"
	"time"
)

// A span is a stretch of time.
type span struct{ from, to time.Time }

func since(from time.Time) span { return span{from, time.Now()} }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func (s span) meets(other span) bool { return s.from.Before(other.to) && other.from.Before(s.to) }

// stalls records when a sleeping goroutine woke late. On a busy machine that
// time is the scheduler's, so time bounds are extended by it.
type stalls struct {
	mu   sync.Mutex
	late []span
	due  time.Time // of the sleep under way
}

func watchStalls(t *testing.T) *stalls {
	const tick, noise = 5 * time.Millisecond, 2 * time.Millisecond
	s := &stalls{due: time.Now()}
	var watching sync.WaitGroup
	watching.Go(func() {
		for t.Context().Err() == nil {
			s.mu.Lock()
			if late := since(s.due); late.length() > noise {
				s.late = append(s.late, late)
			}
			s.due = time.Now().Add(tick)
			s.mu.Unlock()
			time.Sleep(tick)
		}
	})
	t.Cleanup(watching.Wait)
	return s
}

// around adds up the stalls in and near a span: other threads, and the servers,
// do not lose the processor at the very same moments as the sleeper.
func (s *stalls) around(during span) (total time.Duration) {
	const near = 250 * time.Millisecond
	during = span{during.from.Add(-near), during.to.Add(near)}
	s.mu.Lock()
	defer s.mu.Unlock()
	first := sort.Search(len(s.late), func(i int) bool { return s.late[i].to.After(during.from) })
	for _, late := range append(s.late[first:], since(s.due)) {
		if late.meets(during) {
			total += max(late.length(), 0)
		}
	}
	return total
}

// slowdown is the factor by which the load eases off, so that a busy machine still makes progress.
func (s *stalls) slowdown() float64 {
	const window = 3 * time.Second
	share := min(s.around(since(time.Now().Add(-window))).Seconds()/window.Seconds(), 1)
	return 1 + 6*share + 18*share*share*share
}

func (s *stalls) longest() (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, late := range s.late {
		longest = max(longest, late.length())
	}
	return longest
}

// allowance is by how much a time bound is extended. The short form shares its machine,
// where a thread can lose the processor for as long as the sleeper ever did, unseen by it.
func (s *stalls) allowance(during span) time.Duration {
	return s.around(during) + pick(s.longest(), 0)
}

// bound fails the test if the span is longer than limit and the allowance for stalls.
func (s *stalls) bound(t *testing.T, what string, took span, limit time.Duration) {
	t.Helper()
	if stalled := s.allowance(took); took.length() > limit+stalled {
		t.Errorf("%s took %v; want at most %v, and %v for stalls", what, took.length(), limit, stalled)
	}
}
