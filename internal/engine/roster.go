package engine

import (
	"regexp"
	"time"

	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/wire"
)

const (
	// replicaGrace is how long after it was last seen a replica is waited for in any case,
	// since whoever promotes one tells the clients only afterwards.
	replicaGrace = 4 * time.Second
	// sentinelMemory is how long sentinels count after they have left the primary.
	// They may leave well before they promote the replica.
	sentinelMemory = 5 * time.Minute
)

// A roster says how many replicas must confirm a primary's writes.
//
// A replica that leaves may be dead, or may be about to replace a primary that is
// cut off and does not know. So it is waited for until the primary is shown to be
// in touch with those who would have to agree to that; see inquire.
type roster struct {
	online  int
	awaited []string  // their addresses; more than are online, while some are missing
	whole   mono.Time // when that many were last online
	missed  mono.Time // when the latest of them was found missing

	sentinels   int
	sentinelsAt mono.Time // when there were last that many
}

var onlineReplica = regexp.MustCompile(`ip=([^,]*),port=(\d+),state=online`)

// OnlineReplicas returns each one's "host,port" from a reply to INFO.
func OnlineReplicas(info string) (addrs []string) {
	for _, match := range onlineReplica.FindAllStringSubmatch(info, -1) {
		addrs = append(addrs, match[1]+","+match[2])
	}
	return addrs
}

// newRoster reads the replies to INFO replication and to CountSentinels.
func newRoster(replication string, subscribers wire.Reply, at mono.Time) roster {
	online := OnlineReplicas(replication)
	return roster{
		online: len(online), awaited: online, whole: at,
		sentinels: int(subscribers.At(1).Int - subscribers.At(3).Int), sentinelsAt: at,
	}
}

// reconcile carries over from the node's last roster what still counts.
func (n *node) reconcile(old, now roster, standalone bool) roster {
	at := now.whole
	if now.online >= len(old.awaited) {
		if old.sentinels > now.sentinels && at-old.sentinelsAt < sentinelMemory {
			now.sentinels, now.sentinelsAt = old.sentinels, old.sentinelsAt
		}
		return now
	}
	if now.online < old.online {
		old.missed = mono.Now()
	}
	old.online = now.online
	supervised := old.sentinels > 0 || n.engine.Cluster && !standalone
	switch {
	case supervised && mono.Time(n.inTouch.Load()) < old.missed:
		n.inquire(old)
		return old
	case standalone && at-old.whole < replicaGrace:
		return old
	default:
		return now
	}
}
