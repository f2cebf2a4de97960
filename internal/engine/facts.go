package engine

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

// factsLife is how long facts are trusted. The first batch after that asks
// again in its own pipeline, so knowing them costs no round trip.
const factsLife = time.Second

var errNotPrimary = errors.New("the server is a replica; connect the client to the primary")

// facts is what a node said about itself.
type facts struct {
	at        mono.Time
	clock     time.Duration // the server's clock less the monotonic one; 0 if TIME is refused
	process   string        // the server's run_id
	replicas  roster
	unsharded bool  // a single Redis, on which any keys may share a command
	blind     error // INFO is refused, so replicas is not known
}

func (f *facts) now() int64 {
	if f.clock == 0 {
		return math.MaxInt64
	}
	return (mono.Now() + f.clock).Milliseconds()
}

func appendProbes(commands []wire.Command) []wire.Command {
	return append(commands,
		wire.Command{Args: []string{"TIME"}},
		wire.Command{Args: []string{"INFO", "replication"}},
		wire.Command{Args: []string{"INFO", "server"}},
		wire.Command{Args: CountSentinels},
	)
}

// learn stores the answers to appendProbes, or says why the node cannot serve.
func (n *node) learn(probes []wire.Command, sent mono.Time) error {
	for _, probe := range probes {
		if broken(probe.Err) || probe.Err != nil && stopsNode(probe.Err.Error()) {
			return probe.Err
		}
	}
	clock, replication, server, subscribers := probes[0], probes[1], probes[2], probes[3]
	if InfoField(replication.Reply.Str, "role") == "slave" {
		return errNotPrimary
	}

	standalone := strings.Contains(server.Reply.Str, "_mode:standalone")
	f := &facts{
		at:        sent,
		process:   strings.Clone(InfoField(server.Reply.Str, "run_id")),
		replicas:  newRoster(replication.Reply.Str, subscribers.Reply, sent),
		unsharded: !n.engine.Cluster && standalone,
	}
	if old := n.facts.Load(); old != nil && old.process == f.process && n.engine.Replicas == 0 {
		f.replicas = n.reconcile(old.replicas, f.replicas, standalone)
	}
	if standalone {
		// A Cluster client can be fed by Sentinel, and then no MOVED tells of a new primary.
		n.engine.cluster.refresh()
	}
	if seconds, err := strconv.ParseInt(clock.Reply.At(0).Str, 10, 64); err == nil {
		micros, _ := strconv.ParseInt(clock.Reply.At(1).Str, 10, 64)
		f.clock = time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond - sent
	}
	if replication.Err != nil {
		f.blind = fmt.Errorf("redislua: cannot tell whether the primary has replicas; "+
			"allow INFO, or set Options.Replicas or Options.NoReplicaWait: %w", replication.Err)
	}
	n.facts.Store(f)
	return nil
}

// InfoField returns one field of an INFO reply, or "".
func InfoField(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
