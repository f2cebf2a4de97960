package drill

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redislua/redislua/lock"
)

// A violation is a kind of broken invariant.
type violation string

const (
	staleRead   violation = "stale read"
	falseAbsent violation = "false Absent"
	twoHolders  violation = "two holders"
	fenceOrder  violation = "fence out of order"
	deafHolder  violation = "holder not told of a wipe"
	overCap     violation = "loads over the cap"
	lateReturn  violation = "deadline overrun"
)

// evidence is what a drill's load has seen.
type evidence struct {
	mu         sync.Mutex
	violations map[violation][]string
	holds      []hold
	overruns   []call
	wipes      []span
	peakLoads  int64
}

func (e *evidence) violate(kind violation, format string, args ...any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.violations[kind] = append(e.violations[kind], fmt.Sprintf(format, args...))
}

func (e *evidence) sawHold(h hold) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !h.Valid.IsZero() {
		e.holds = append(e.holds, h)
	}
}

func (e *evidence) sawOverrun(c call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.overruns = append(e.overruns, c)
}

func (e *evidence) sawLoads(concurrent int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.peakLoads = max(e.peakLoads, concurrent)
}

// A hold is a lease as its holder saw it. The holder believed in it at least
// from Granted to Valid.
type hold struct {
	Name, Holder          string
	TTL                   time.Duration
	Shared                bool
	Segment               int
	Fence                 uint64
	Asked, Granted, Valid time.Time
}

func (h *hold) begin(lease *lock.Lease) {
	h.Granted, h.Fence, h.Segment = time.Now(), lease.Fence(), lease.Segment()
}

// observe reports whether the lease still claims to be valid.
func (h *hold) observe(lease *lock.Lease) bool {
	now := time.Now()
	if lease.Context().Err() != nil {
		return false
	}
	h.Valid = now
	return true
}

func (h *hold) excludes(other *hold) bool {
	return h.Name == other.Name && h.Segment == other.Segment && (!h.Shared || !other.Shared)
}

// wipedBetween reports whether the server may have granted a, lost its data, and then granted b.
func (e *evidence) wipedBetween(a, b *hold) bool {
	return slices.ContainsFunc(e.wipes, span{a.Asked, b.Granted}.meets)
}

// judgeHolds returns how many pairs of holds overlapped because of a wipe.
func (e *evidence) judgeHolds(s *stalls) (excused int) {
	slices.SortFunc(e.holds, func(a, b hold) int { return a.Granted.Compare(b.Granted) })
	for i := range e.holds {
		a := &e.holds[i]
		e.judgeHearing(a, s)
		for k := i + 1; k < len(e.holds); k++ {
			b := &e.holds[k]
			if !a.excludes(b) {
				continue
			}
			if a.Fence >= b.Fence && (b.Asked.After(a.Granted) || !e.wipedBetween(b, a)) {
				e.violate(fenceOrder, "%+v came before %+v", *a, *b)
			}
			switch {
			case a.Valid.Before(b.Granted):
			case e.wipedBetween(a, b):
				excused++
			default:
				e.violate(twoHolders, "%+v and %+v", *a, *b)
			}
		}
	}
	return excused
}

// judgeHearing requires a wiped hold to end at its next renewal that can reach the server.
func (e *evidence) judgeHearing(h *hold, s *stalls) {
	const roundTrip = 250 * time.Millisecond
	for _, wipe := range e.wipes {
		deaf := span{wipe.to, h.Valid}
		if h.Granted.Before(wipe.from) && deaf.length() > max(h.TTL/3, recoveryBound)+roundTrip+s.allowance(deaf) {
			e.violate(deafHolder, "%+v lasted %v after the wipe", *h, deaf.length())
		}
	}
}

// judgeOverruns returns the worst overrun, with nothing taken off for stalls.
func (e *evidence) judgeOverruns(s *stalls) (worst time.Duration) {
	for _, c := range e.overruns {
		// Release and the end of an Update clean up even if their context has already ended.
		if budget := (span{c.began, c.deadline}); budget.length() <= s.around(span{c.began, c.began})+time.Millisecond {
			continue
		}
		over := span{c.deadline, c.ended}
		worst = max(worst, over.length())
		if stalled := s.allowance(over); over.length() > overrunBound+stalled {
			e.violate(lateReturn, "%s returned %v late, with %v of stalls", c.name, over.length(), stalled)
		}
	}
	return worst
}
