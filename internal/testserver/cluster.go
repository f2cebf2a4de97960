package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// formCluster shares out the slots, introduces every node to every other, which
// is quicker than gossip, and attaches the replicas.
func (d *Deployment) formCluster(ctx context.Context) error {
	for i, n := range d.nodes[:clusterPrimaries] {
		c := n.Client()
		err := errors.Join(
			c.ClusterAddSlotsRange(ctx, i*slotCount/clusterPrimaries, (i+1)*slotCount/clusterPrimaries-1).Err(),
			c.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(),
			c.Close(),
		)
		if err != nil {
			return fmt.Errorf("give slots to %s: %w", n.Addr, err)
		}
	}
	for i, n := range d.nodes {
		for _, peer := range d.nodes[:i] {
			if err := n.Do(ctx, "CLUSTER", "MEET", loopback, peer.port).Err(); err != nil {
				return fmt.Errorf("introduce %s to %s: %w", n.Addr, peer.Addr, err)
			}
		}
	}
	return pollEach(ctx, d.nodes[clusterPrimaries:], func(ctx context.Context, replica *Node) error {
		id, err := d.nodes[slices.Index(d.nodes, replica)%clusterPrimaries].clusterID(ctx)
		if err != nil {
			return err
		}
		return replica.Do(ctx, "CLUSTER", "REPLICATE", id).Err()
	})
}

func (d *Deployment) checkCluster(ctx context.Context) error {
	for _, n := range d.nodes {
		info, err := n.fields(ctx, "CLUSTER", "INFO")
		if err != nil {
			return fmt.Errorf("%s: %w", n.Addr, err)
		}
		if info["cluster_state"] != "ok" || info["cluster_slots_ok"] != fmt.Sprint(slotCount) {
			return fmt.Errorf("%s: state %s with %s slots ok", n.Addr, info["cluster_state"], info["cluster_slots_ok"])
		}
		ranges, err := n.slotRanges(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", n.Addr, err)
		}
		for _, r := range ranges {
			if len(r.Nodes) != 1+d.Spec.Replicas {
				return fmt.Errorf("%s: knows %d replicas of %s", n.Addr, len(r.Nodes)-1, r.Nodes[0].Addr)
			}
		}
	}
	return nil
}

func (d *Deployment) clusterPrimaries(ctx context.Context) ([]*Node, error) {
	witness, err := firstResponsive(d.nodes)
	if err != nil {
		return nil, err
	}
	ranges, err := witness.slotRanges(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(d.Nodes(), func(n *Node) bool { return !n.leads(ranges) }), nil
}

// leads reports whether n is the primary of one of the ranges.
func (n *Node) leads(ranges []redis.ClusterSlot) bool {
	return slices.ContainsFunc(ranges, func(r redis.ClusterSlot) bool { return r.Nodes[0].Addr == n.Addr })
}

// locate returns key's slot, and the primary that owns it.
func (d *Deployment) locate(ctx context.Context, key string) (slot int, owner *Node, err error) {
	witness, err := firstResponsive(d.nodes)
	if err != nil {
		return 0, nil, err
	}
	if slot, err = witness.Do(ctx, "CLUSTER", "KEYSLOT", key).Int(); err != nil {
		return 0, nil, err
	}
	ranges, err := witness.slotRanges(ctx)
	if err != nil {
		return 0, nil, err
	}
	for _, r := range ranges {
		if r.Start <= slot && slot <= r.End {
			owner, err = d.nodeAt(r.Nodes[0].Addr)
			return slot, owner, err
		}
	}
	return 0, nil, fmt.Errorf("%s knows no owner of slot %d", witness.Addr, slot)
}

func (n *Node) slotRanges(ctx context.Context) ([]redis.ClusterSlot, error) {
	c := n.Client()
	defer func() { _ = c.Close() }()
	return c.ClusterSlots(ctx).Result() //nolint:staticcheck // It is the view that clients route by.
}

func (n *Node) clusterID(ctx context.Context) (string, error) {
	return n.Do(ctx, "CLUSTER", "MYID").Text()
}
