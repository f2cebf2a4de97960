package drill

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A table is the source of truth: for each id a version, 0 meaning no row. It
// also knows which versions the cache has acknowledged, when, and to whom.
type table struct {
	mu       sync.Mutex
	versions map[int]int
	acks     map[int][]ack
	listed   []int // the ids that the filter must not rule out
	next     int   // the id of the next new row
}

type ack struct {
	version int
	by      *client
	at      time.Time
}

// firstRows is the number of rows that a table begins with, from id 0.
const firstRows = 192

func newTable() *table {
	t := &table{versions: map[int]int{}, acks: map[int][]ack{}, next: firstRows}
	for id := range firstRows {
		t.acknowledge(id, t.commit(id), nil)
		t.list(id)
	}
	return t
}

func (t *table) version(id int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.versions[id]
}

// commit changes a row and returns its new version.
func (t *table) commit(id int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.versions[id]++
	return t.versions[id]
}

// newID returns the id of the next new row, and uses it up if take is set.
func (t *table) newID(take bool) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := t.next
	if take {
		t.next++
	}
	return id
}

func (t *table) acknowledge(id, version int, by *client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.acks[id] = append(t.acks[id], ack{version, by, time.Now()})
}

// floor is the oldest version that a read may return. lag is how far the
// reader may be behind the writes of others.
func (t *table) floor(id int, reader *client, began time.Time, lag time.Duration) (version int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.acks[id] {
		if a.at.Before(began.Add(-lag)) || a.at.Before(began) && (a.by == reader || a.by == nil) {
			version = max(version, a.version)
		}
	}
	return version
}

func (t *table) list(id int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listed = append(t.listed, id)
}

// lastListed returns the n ids listed last, as the filter spells them.
func (t *table) lastListed(n int) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return spell(t.listed[max(len(t.listed)-n, 0):])
}

// scan yields the ids that exist when it is called.
func (t *table) scan(yield func(string, error) bool) {
	t.mu.Lock()
	ids := slices.Collect(maps.Keys(t.versions))
	t.mu.Unlock()
	time.Sleep(30 * time.Millisecond) // lets inserts fall inside the build
	for _, id := range spell(ids) {
		if !yield(id, nil) {
			return
		}
	}
}

func spell(ids []int) []string {
	items := make([]string, len(ids))
	for i, id := range ids {
		items[i] = strconv.Itoa(id)
	}
	return items
}

// sequence returns n ids in a row.
func sequence(first, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = first + i
	}
	return ids
}
