package drill

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

var (
	cluster = testserver.Spec{Topology: testserver.Cluster}
	// Without fsync the file is still complete when only the process dies.
	appendOnly = testserver.Spec{Args: []string{"--appendonly", "yes", "--appendfsync", "no"}}

	names = must(keyspace.New("redislua"))
)

var scenarios = []scenario{
	{name: "Sentinel failover with replication lagging", spec: steadySentinel, fault: failOver, repair: rejoin},
	{name: "Cluster failover with replication lagging", spec: steadyCluster, fault: failOver, repair: rejoin},
	{name: "Slots migrating", spec: cluster, fault: migrate},
	{name: "Server killed and restarted empty", fault: func(d *drill) { d.wipe(restart) }},
	{name: "Server killed and restarted from its AOF", spec: appendOnly, fault: restart},
	{name: "Server frozen", fault: freeze},
	{name: "One shard frozen", spec: cluster, fault: freeze},
	{name: "Link black-holed", links: true, fault: blackHole},
	{name: "Replies dropped", links: true, fault: dropReplies},
	{name: "Subscription silent and then cut", links: true, fault: cutSubscriptions},
	{name: "SCRIPT FLUSH", fault: flushScripts},
	{name: "FLUSHALL", fault: flushAll},
	{name: "maxmemory reached", fault: fillMemory},
	{name: "Client process killed", fault: func(d *drill) { strike(d, syscall.SIGKILL) }},
	{name: "Client process paused", fault: func(d *drill) { strike(d, syscall.SIGSTOP) }},
}

// target is the primary that has the filter, and so is involved in the most.
func (d *drill) target() *testserver.Node {
	n, err := d.servers.PrimaryOf(d.Context(), names.Filter("ids")[0])
	check(d, err)
	return n
}

func (d *drill) command(args ...any) {
	d.Helper()
	check(d, d.target().Do(d.Context(), args...).Err())
}

// wipe runs a fault that loses the server's data.
func (d *drill) wipe(fault func(*drill)) {
	start := time.Now()
	fault(d)
	d.wipes = append(d.wipes, since(start))
}

// outage lets a fault last until the clients' breakers are open and they read from the database.
func (d *drill) outage(clients []*client, begin func()) {
	opened := d.expect(clients, event.BreakerOpened)
	begin()
	time.Sleep(faultTime)
	opened()
	d.expect(clients, event.Bypassed, read)()
}

// repeat does something several times a second for the length of a fault.
func repeat(step func()) {
	for end := time.Now().Add(faultTime); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		step()
	}
}

func restart(d *drill) {
	n := d.target()
	d.outage(d.clients, func() { check(d, n.Kill()) })
	check(d, n.Restart(d.Context()))
}

func freeze(d *drill) {
	n := d.target()
	d.outage(d.clients, func() { check(d, n.Freeze()) })
	check(d, n.Thaw())
}

// blackHole cuts off the clients that have local tiers, while the others go on writing.
func blackHole(d *drill) {
	d.outage(d.localClients(), func() {
		for _, c := range d.localClients() {
			c.link.BlackHole()
		}
	})
	d.heal()
}

func (d *drill) heal() {
	for _, c := range d.clients {
		c.link.Heal()
	}
}

func dropReplies(d *drill) {
	for _, c := range d.clients {
		c.link.DropReplies(0.1, rand.Uint64())
	}
	time.Sleep(faultTime)
	for _, c := range d.clients {
		redistest.Eventually(d, patience, "a lost reply", c.link.DropReply("evalsha").Fired)
	}
	d.heal()
}

func cutSubscriptions(d *drill) {
	noticed := d.expect(d.localClients(), event.SubscriptionLost)
	for _, c := range d.clients {
		c.link.DropMessages(true)
	}
	time.Sleep(faultTime)
	noticed()
	d.heal()
	d.expect(d.localClients(), event.LocalHit)()

	for _, c := range d.localClients() {
		lost := c.count(event.SubscriptionLost)
		redistest.Eventually(d, patience, "the cut to be noticed", func() bool {
			c.link.CutSubscriptions()
			return c.count(event.SubscriptionLost) > lost
		})
	}
}

// provoke repeats a step until the server has given an error with that code.
func (d *drill) provoke(code string, step func()) {
	d.command("CONFIG", "RESETSTAT")
	repeat(step)
	redistest.Eventually(d, patience, code, func() bool {
		step()
		return mentions(d.target().Do(d.Context(), "INFO", "errorstats").String(), code)
	})
}

func flushScripts(d *drill) { d.provoke("NOSCRIPT", func() { d.command("SCRIPT", "FLUSH") }) }

func fillMemory(d *drill) {
	d.provoke("OOM", func() { d.command("CONFIG", "SET", "maxmemory", 1) })
	d.command("CONFIG", "SET", "maxmemory", 0)
}

func flushAll(d *drill) {
	lost := d.total(event.LockLost)
	redistest.Eventually(d, patience, "a holder to hear of the wipe", func() bool {
		d.wipe(func(d *drill) { d.command("FLUSHALL") })
		time.Sleep(defaultTTL/3 + time.Second) // long enough to catch a holder who does not
		return d.total(event.LockLost) > lost
	})
}

// failOver kills a primary whose replica has missed the last second of writes.
func failOver(d *drill) {
	var primary, replica *testserver.Node
	succeed(d, "finding a primary and its replica", func() error {
		check(d, d.servers.WaitReady(d.Context()))
		primary = d.target()
		replicas, err := d.servers.ReplicasOf(d.Context(), primary)
		if len(replicas) == 0 {
			return fmt.Errorf("none follows %s: %w", primary.Addr, err)
		}
		replica = replicas[0]
		return nil
	})
	check(d, d.servers.Hasten(d.Context()))
	check(d, d.servers.Lag(d.Context(), primary, replica))
	time.Sleep(time.Second)
	check(d, primary.Kill())
	check(d, replica.Thaw())
	redistest.Eventually(d, patience, "the replica's promotion", func() bool {
		time.Sleep(20 * time.Millisecond)
		return d.servers.Promoted(d.Context(), replica)
	})
}

// rejoin brings back the nodes that are down, which return as replicas.
func rejoin(d *drill) {
	for _, n := range d.servers.Nodes() {
		if n.Do(d.Context(), "PING").Err() != nil {
			check(d, n.Restart(d.Context()))
		}
	}
	check(d, d.servers.WaitReady(d.Context()))
}

// migrate moves the slots of the busiest keys, and lingers before and after their keys move.
func migrate(d *drill) {
	keys := []string{names.Filter("ids")[0], names.Lock("mutex"), names.Lock("readers"), names.Lock("semaphore")}
	for _, n := range spell(sequence(0, hotRows)) {
		keys = append(keys, names.Entries("plain")+n, names.Entries("guarded")+n, names.Lock("lease "+n))
	}
	var migrations []*testserver.Migration
	for _, key := range keys {
		slot := must(d.target().Do(d.Context(), "CLUSTER", "KEYSLOT", key).Int())
		if !slices.ContainsFunc(migrations, func(m *testserver.Migration) bool { return m.Slot == slot }) {
			m, err := d.servers.BeginMigration(d.Context(), key)
			check(d, err)
			migrations = append(migrations, m)
		}
	}
	time.Sleep(faultTime / 2)
	for _, m := range migrations {
		check(d, m.MoveKeys(d.Context()))
	}
	time.Sleep(faultTime / 2)
	d.expect(d.clients, event.RedisHit, written, granted)()
	for _, m := range migrations {
		check(d, m.Finish(d.Context()))
	}
}
