package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ballastBytes is more than the socket buffers between two nodes hold.
const ballastBytes = 16 << 20

// Lag freezes replica so that what primary is told from now on is lost if
// primary dies before the replica's Thaw. Freezing alone would leave those
// writes in the replica's socket. The primary still lists it as online.
func (d *Deployment) Lag(ctx context.Context, primary, replica *Node) error {
	key, err := d.probeKey(ctx, primary)
	if err != nil {
		return err
	}
	if err := replica.Freeze(); err != nil {
		return err
	}
	return primary.Do(ctx, "SET", key, strings.Repeat("x", ballastBytes), "PX", 1).Err()
}

// Hasten ends Spec.Steady, for a test that is about to kill a primary.
func (d *Deployment) Hasten(ctx context.Context) error {
	var errs []error
	millis := Spec{}.failureDetectionMillis()
	for _, n := range d.sentinels {
		errs = append(errs, n.Do(ctx, "SENTINEL", "SET", d.MasterName, "down-after-milliseconds", millis, "failover-timeout", 2*millis).Err())
	}
	for _, n := range d.nodes {
		errs = append(errs, n.Do(ctx, "CONFIG", "SET", "cluster-node-timeout", millis).Err())
	}
	return errors.Join(errs...)
}

// Promoted reports whether every sentinel, or every Cluster node, that is
// neither killed nor frozen takes n for a primary.
func (d *Deployment) Promoted(ctx context.Context, n *Node) bool {
	witnesses, agrees := d.sentinels, func(sentinel *Node) bool {
		primary, _ := d.primaryAccordingTo(ctx, sentinel)
		return primary == n
	}
	if d.Spec.Topology == Cluster {
		witnesses, agrees = d.nodes, func(witness *Node) bool {
			ranges, _ := witness.slotRanges(ctx)
			return n.leads(ranges)
		}
	}
	return !slices.ContainsFunc(witnesses, func(w *Node) bool { return w.responsive() && !agrees(w) })
}

// HandOver has replica take over from its healthy primary, as an operator
// would, and waits until it is Promoted.
func (d *Deployment) HandOver(ctx context.Context, replica *Node) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	asked, command := replica, []any{"CLUSTER", "FAILOVER"}
	if d.Spec.Topology == Sentinel {
		asked, command = d.sentinels[0], []any{"SENTINEL", "FAILOVER", d.MasterName}
	}
	// On a busy machine an attempt can run out of time, and is then abandoned.
	const attemptTime = 15 * time.Second
	var began time.Time
	return poll(ctx, func(ctx context.Context) error {
		if d.Promoted(ctx, replica) {
			return nil
		}
		if time.Since(began) > attemptTime {
			if err := asked.Do(ctx, command...).Err(); err != nil {
				return err
			}
			began = time.Now()
		}
		return fmt.Errorf("%s has not been promoted", replica.Addr)
	})
}
