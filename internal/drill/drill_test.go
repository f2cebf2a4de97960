package drill

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

// A scenario is one way for things to go wrong.
type scenario struct {
	name  string
	spec  testserver.Spec
	links bool // the clients connect through faulty links
	// fault causes the trouble, sees that it was felt, and returns the moment it is over.
	fault func(*drill)
	// repair, if set, readies the deployment for another round.
	repair func(*drill)
}

// A drill is one run of a scenario.
type drill struct {
	*testing.T
	scenario
	evidence
	servers        *testserver.Deployment
	stalls         *stalls
	plain, guarded *table
	clients        []*client
	load           sync.WaitGroup
	round          int
}

var (
	rounds    = pick(1, 3)
	calmTime  = pick(500*time.Millisecond, 2*time.Second)
	faultTime = pick(localBound+time.Second, 5*time.Second)
)

func TestDrills(t *testing.T) {
	results := make([]result, len(scenarios))
	if full {
		setting := describeSetting(t)
		t.Cleanup(func() { publish(t, setting, results) })
	}
	for i, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			newDrill(t, s).run(&results[i])
		})
	}
}

func newDrill(t *testing.T, s scenario) *drill {
	servers, err := testserver.Start(t.Context(), s.spec)
	check(t, err)
	t.Cleanup(servers.Stop)
	d := &drill{T: t, scenario: s, servers: servers, stalls: watchStalls(t), plain: newTable(), guarded: newTable()}
	d.violations = map[violation][]string{}
	forbidLeaks(t)
	for _, local := range []bool{false, true} {
		for _, kind := range []string{redistest.GoRedis, redistest.Rueidis} {
			d.clients = append(d.clients, newClient(d, len(d.clients), kind, local))
		}
	}
	return d
}

// forbidLeaks requires the goroutines that descend from this one to end with the test.
func forbidLeaks(t *testing.T) {
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("drill", t.Name())))
	t.Cleanup(func() {
		pprof.SetGoroutineLabels(context.Background())
		succeed(t, "waiting for goroutines to end", func() error {
			var profile strings.Builder
			check(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			for stack := range strings.SplitSeq(profile.String(), "\n\n") {
				if strings.Contains(stack, strconv.Quote(t.Name())) {
					time.Sleep(200 * time.Millisecond) // a profile stops the other drills too
					return fmt.Errorf("leaked: %s", stack)
				}
			}
			return nil
		})
	})
}

func (d *drill) run(r *result) {
	ctx, cancel := context.WithCancel(d.Context())
	for _, c := range d.clients {
		c.work(ctx)
	}
	defer func() { // also after a wait that failed, which a violation may explain
		cancel()
		d.load.Wait()
		d.judge(r)
	}()
	d.progress()
	for d.round = range rounds {
		time.Sleep(calmTime)
		d.fault(d)
		r.recovery = max(r.recovery, d.recover())
		d.audit()
		d.progress()
		if d.repair != nil && d.round < rounds-1 {
			d.repair(d)
		}
	}
}

// recover returns how long it took until every client reached every shard.
func (d *drill) recover() time.Duration {
	start := time.Now()
	for _, c := range d.clients {
		succeed(d, "reaching Redis from "+c.name, func() error { return ping(context.Background(), c.runner) })
	}
	took := since(start)
	d.stalls.bound(d.T, "recovery", took, recoveryBound)
	return took.length()
}

// audit reads everything, before the load can overwrite what the fault left behind.
func (d *drill) audit() {
	for _, c := range d.clients {
		c.checkFilter(d.guarded.newID(false))
		for _, view := range []*cache{c.plain, c.guarded} {
			for page := range slices.Chunk(sequence(0, view.table.newID(false)), firstRows) {
				succeed(d, "reading every row", func() error { return c.getMany(view, page) })
			}
		}
	}
}

// progress waits until every feature has worked for every client.
func (d *drill) progress() {
	d.Helper()
	builds := d.total(built)
	waits := []func(){
		d.expect(d.clients, event.RedisHit, written, granted, added, checked),
		d.expect(d.localClients(), event.LocalHit),
	}
	// On a busy machine, a build takes longer than the load's deadlines.
	succeed(d, "building the filter", func() error {
		if d.total(built) > builds {
			return nil
		}
		return oneOf(d.clients...).build(d.Context())
	})
	for _, wait := range waits {
		wait()
	}
}

// expect returns a function that waits until each client has counted one more of each kind.
func (d *drill) expect(clients []*client, kinds ...event.Kind) (wait func()) {
	var waits []func()
	for _, c := range clients {
		for _, kind := range kinds {
			before := c.count(kind)
			waits = append(waits, func() {
				redistest.Eventually(d, patience, fmt.Sprintf("%q on %s", kind, c.name), func() bool { return c.count(kind) > before })
			})
		}
	}
	return func() {
		for _, wait := range waits {
			wait()
		}
	}
}

func (d *drill) localClients() []*client { return d.clients[len(d.clients)/2:] }

func (d *drill) total(kind event.Kind) (n int) {
	for _, c := range d.clients {
		n += c.count(kind)
	}
	return n
}

func (d *drill) judge(r *result) {
	r.excused, r.overrun = d.judgeHolds(d.stalls), d.judgeOverruns(d.stalls)
	r.calls, r.failed, r.reads, r.writes, r.holds = d.total(called), d.total(failed), d.total(read), d.total(written), len(d.holds)
	r.name, r.peakLoads, r.stall = d.name, d.peakLoads, d.stalls.longest()
	if r.peakLoads > maxLoads {
		d.violate(overCap, "%d at once", r.peakLoads)
	}
	for kind, cases := range d.violations {
		r.violations += len(cases)
		d.Errorf("%s, %d times:\n%s", kind, len(cases), strings.Join(cases[:min(len(cases), 5)], "\n"))
	}
	d.Log(r.row())
}
