package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

const (
	refreshInterval = 100 * time.Millisecond
	nodesAsked      = 3
)

// topology is the map from a Cluster's slots to its primaries. The Engine keeps
// its own, because lanes, breakers and WAIT are all per node.
type topology struct {
	engine    *Engine
	slots     []atomic.Pointer[node]
	primaries atomic.Pointer[[]Node] // nil until the first map has arrived

	mu         sync.Mutex
	nodes      map[string]*node
	refreshing chan struct{} // closed when the attempt under way ends
	pacing     bool
	again      bool
	failure    error
}

func (t *topology) init(e *Engine) {
	t.engine = e
	if e.Cluster {
		t.slots, t.nodes = make([]atomic.Pointer[node], slotCount), map[string]*node{}
	}
}

// await returns once there is a map.
func (t *topology) await(ctx context.Context, timeout time.Duration) error {
	if !t.engine.Cluster || t.primaries.Load() != nil {
		return nil
	}
	t.refresh()
	t.mu.Lock()
	attempt, failure := t.refreshing, t.failure
	t.mu.Unlock()
	if attempt != nil && failure == nil {
		select {
		case <-attempt:
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(timeout):
			return unavailable(errTimeout)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.primaries.Load() != nil {
		return nil
	}
	return unavailable(fmt.Errorf("reading the Cluster's slots: %w", t.failure))
}

// refresh reads the map again in the background, at most once in refreshInterval.
func (t *topology) refresh() {
	if !t.engine.Cluster {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.again = t.pacing; t.pacing {
		return
	}
	t.pacing, t.refreshing = true, make(chan struct{})
	if !t.engine.tasks.Go(t.reload) {
		t.refreshing, t.failure = nil, wire.ErrClosed
	}
}

func (t *topology) reload() {
	err := t.fetch()
	t.mu.Lock()
	close(t.refreshing)
	t.refreshing, t.failure = nil, err
	t.mu.Unlock()

	live := tasks.Sleep(t.engine.tasks.Context(), refreshInterval)
	t.mu.Lock()
	again := t.again
	t.pacing = false
	t.mu.Unlock()
	if again && live {
		t.refresh()
	}
}

// fetch asks several nodes at once and takes the first map, so that one that hangs delays nothing.
func (t *topology) fetch() (err error) {
	e := t.engine
	asked := t.sources()
	type answer struct {
		from *node
		wire.Command
	}
	answers := make(chan answer, len(asked))
	for _, n := range asked {
		e.tasks.Go(func() {
			answers <- answer{n, n.ask(e.Timeout, []wire.Command{{Args: []string{"CLUSTER", "SLOTS"}}})[0]}
		})
	}
	for range asked {
		a := <-answers
		if err = a.Err; err == nil {
			if err = t.apply(a.from, a.Reply); err == nil {
				return nil
			}
		}
	}
	return err
}

// sources picks nodes that are not known to be down, and fills up with the client's own choice.
func (t *topology) sources() []*node {
	t.mu.Lock()
	defer t.mu.Unlock()
	var picked []*node
	for _, n := range t.nodes {
		if len(picked) < nodesAsked && n.outage.Load() == nil {
			picked = append(picked, n)
		}
	}
	for len(picked) < nodesAsked {
		picked = append(picked, t.engine.seed)
	}
	return picked
}

// apply installs a reply to CLUSTER SLOTS.
func (t *topology) apply(from *node, ranges wire.Reply) error {
	if len(ranges.Items) == 0 {
		return errors.New("the Cluster has no slots assigned")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	owners := make([]*node, slotCount)
	var primaries []Node
	for _, r := range ranges.Items {
		owner := t.node(from, r.At(2).At(0).Str, strconv.FormatInt(r.At(2).At(1).Int, 10))
		if !slices.Contains(primaries, Node{owner}) {
			primaries = append(primaries, Node{owner})
		}
		for s := max(r.At(0).Int, 0); s <= min(r.At(1).Int, slotCount-1); s++ {
			owners[s] = owner
		}
	}
	for s, owner := range owners {
		t.slots[s].Store(owner)
	}
	for addr, n := range t.nodes {
		if !slices.Contains(primaries, Node{n}) {
			n.retire()
			delete(t.nodes, addr)
		}
	}
	t.primaries.Store(&primaries)
	return nil
}

// node finds or adds a node. One without a host shares that of the node that named it.
func (t *topology) node(namedBy *node, host, port string) *node {
	if host == "" {
		host, _, _ = net.SplitHostPort(namedBy.addr)
	}
	addr := net.JoinHostPort(host, port)
	n := t.nodes[addr]
	if n == nil {
		n = newNode(t.engine, addr)
		t.nodes[addr] = n
	}
	return n
}

// redirect points j where a MOVED or ASK reply says, and reports whether the reply was one.
func (t *topology) redirect(j *job, from *node, code, detail string) bool {
	number, addr, _ := strings.Cut(detail, " ")
	colon := strings.LastIndexByte(addr, ':')
	if !t.engine.Cluster || colon < 0 || number != strconv.Itoa(int(slot(j.Key))) {
		return false
	}
	t.mu.Lock()
	target := t.node(from, strings.Trim(addr[:colon], "[]"), addr[colon+1:])
	t.mu.Unlock()
	if code == "ASK" {
		j.asking = target
		return true
	}
	j.asking = nil
	t.slots[slot(j.Key)].Store(target)
	t.refresh()
	return true
}
