package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Primaries returns the current primaries. Sentinel and Cluster answer through
// their first node that is neither killed nor frozen, so a dead primary is
// listed until it has been replaced.
func (d *Deployment) Primaries(ctx context.Context) ([]*Node, error) {
	var (
		primary *Node
		err     error
	)
	switch d.Spec.Topology {
	case Cluster:
		return d.clusterPrimaries(ctx)
	case Sentinel:
		primary, err = d.sentinelPrimary(ctx)
	default:
		primary, err = d.standalonePrimary(ctx)
	}
	if err != nil {
		return nil, err
	}
	return []*Node{primary}, nil
}

// PrimaryOf returns the one of Primaries that serves key.
func (d *Deployment) PrimaryOf(ctx context.Context, key string) (*Node, error) {
	if d.Spec.Topology == Cluster {
		_, owner, err := d.locate(ctx, key)
		return owner, err
	}
	primaries, err := d.Primaries(ctx)
	if err != nil {
		return nil, err
	}
	return primaries[0], nil
}

// ReplicasOf returns the nodes that follow primary, leaving out those that are
// killed or frozen.
func (d *Deployment) ReplicasOf(ctx context.Context, primary *Node) ([]*Node, error) {
	return d.nodesReporting(ctx, "master_port", strconv.Itoa(primary.port))
}

// standalonePrimary is the first node, unless a test has promoted another.
func (d *Deployment) standalonePrimary(ctx context.Context) (*Node, error) {
	if d.Spec.Replicas == 0 {
		return d.nodes[0], nil
	}
	primaries, err := d.nodesReporting(ctx, "role", "master")
	if err != nil {
		return nil, err
	}
	return append(primaries, d.nodes[0])[0], nil
}

// nodesReporting returns the responsive nodes with this in INFO replication.
func (d *Deployment) nodesReporting(ctx context.Context, field, value string) ([]*Node, error) {
	var found []*Node
	for _, n := range d.nodes {
		if !n.responsive() {
			continue
		}
		info, err := n.fields(ctx, "INFO", "replication")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.Addr, err)
		}
		if info[field] == value {
			found = append(found, n)
		}
	}
	return found, nil
}

// checkReplication makes a write that changes nothing, and has all of primary's
// replicas confirm it. Being listed as online comes earlier than that.
func (d *Deployment) checkReplication(ctx context.Context, primary *Node) error {
	if d.Spec.Replicas == 0 {
		return nil
	}
	key, err := d.probeKey(ctx, primary)
	if err != nil {
		return err
	}
	c := primary.Client()
	defer func() { _ = c.Close() }()
	if err := errors.Join(c.Set(ctx, key, "", 0).Err(), c.Del(ctx, key).Err()); err != nil {
		return fmt.Errorf("%s: %w", primary.Addr, err)
	}
	confirmed, err := c.Wait(ctx, d.Spec.Replicas, 100*time.Millisecond).Result()
	if err != nil {
		return fmt.Errorf("%s: %w", primary.Addr, err)
	}
	if int(confirmed) < d.Spec.Replicas {
		return fmt.Errorf("%s: %d of %d replicas confirm writes", primary.Addr, confirmed, d.Spec.Replicas)
	}
	return nil
}

// probeKey returns a key that primary serves.
func (d *Deployment) probeKey(ctx context.Context, primary *Node) (string, error) {
	const stem = "testserver:probe:"
	if d.Spec.Topology != Cluster {
		return stem, nil
	}
	for i := range 100 {
		key := stem + strconv.Itoa(i)
		if _, owner, err := d.locate(ctx, key); err != nil || owner == primary {
			return key, err
		}
	}
	return "", fmt.Errorf("%s serves too few slots to be probed", primary.Addr)
}

func firstResponsive(nodes []*Node) (*Node, error) {
	i := slices.IndexFunc(nodes, (*Node).responsive)
	if i < 0 {
		return nil, errors.New("every node that could be asked is killed or frozen")
	}
	return nodes[i], nil
}

func (d *Deployment) nodeAt(addr string) (*Node, error) {
	i := slices.IndexFunc(d.nodes, func(n *Node) bool { return n.Addr == addr })
	if i < 0 {
		return nil, fmt.Errorf("%s is no node of this deployment", addr)
	}
	return d.nodes[i], nil
}
