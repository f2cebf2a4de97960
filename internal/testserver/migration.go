package testserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	migrateBatch         = 100
	migrateTimeoutMillis = 5000
)

// Migration is a Cluster slot on its way from one primary to another.
type Migration struct {
	Slot     int
	From, To *Node
}

// MigrateSlot moves key's slot, with all its keys, to another primary.
func (d *Deployment) MigrateSlot(ctx context.Context, key string) error {
	m, err := d.BeginMigration(ctx, key)
	if err != nil {
		return err
	}
	return m.Finish(ctx)
}

// BeginMigration marks key's slot as migrating to the next primary, and moves
// nothing. From now on its owner answers ASK for the keys it does not have.
func (d *Deployment) BeginMigration(ctx context.Context, key string) (*Migration, error) {
	if d.Spec.Topology != Cluster {
		return nil, errors.New("only a Cluster has slots to migrate")
	}
	slot, from, err := d.locate(ctx, key)
	if err != nil {
		return nil, err
	}
	primaries, err := d.Primaries(ctx)
	if err != nil {
		return nil, err
	}
	m := &Migration{Slot: slot, From: from, To: primaries[(slices.Index(primaries, from)+1)%len(primaries)]}
	if err := m.setSlot(ctx, m.To, "IMPORTING", m.From); err != nil {
		return nil, err
	}
	if err := m.setSlot(ctx, m.From, "MIGRATING", m.To); err != nil {
		return nil, err
	}
	return m, nil
}

// MoveKeys moves the given keys, or with none given all that are left in the slot.
func (m *Migration) MoveKeys(ctx context.Context, keys ...string) error {
	if len(keys) > 0 {
		return m.move(ctx, keys)
	}
	for {
		keys, err := m.From.Do(ctx, "CLUSTER", "GETKEYSINSLOT", m.Slot, migrateBatch).StringSlice()
		if err != nil || len(keys) == 0 {
			return err
		}
		if err := m.move(ctx, keys); err != nil {
			return err
		}
	}
}

// Finish moves the keys that are left, and tells every primary of the new owner.
func (m *Migration) Finish(ctx context.Context) error {
	if err := m.MoveKeys(ctx); err != nil {
		return err
	}
	primaries, err := m.From.deployment.Primaries(ctx)
	if err != nil {
		return err
	}
	// The new owner must hear first, or the two would redirect to each other.
	others := slices.DeleteFunc(primaries, func(n *Node) bool { return n == m.To || !n.responsive() })
	for _, n := range append([]*Node{m.To}, others...) {
		if err := m.setSlot(ctx, n, "NODE", m.To); err != nil {
			return err
		}
	}
	return m.awaitEpoch(ctx, others)
}

// awaitEpoch waits until the others know the epoch that the new owner took. Two
// hand-overs that race can each bump it, and leave nodes disagreeing on a slot's owner.
func (m *Migration) awaitEpoch(ctx context.Context, others []*Node) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return pollEach(ctx, others, func(ctx context.Context, n *Node) error {
		const epoch = "cluster_current_epoch"
		want, wantErr := m.To.fields(ctx, "CLUSTER", "INFO")
		got, err := n.fields(ctx, "CLUSTER", "INFO")
		if err = errors.Join(wantErr, err); err == nil && got[epoch] != want[epoch] {
			err = fmt.Errorf("its epoch is %s, not %s", got[epoch], want[epoch])
		}
		return err
	})
}

func (m *Migration) move(ctx context.Context, keys []string) error {
	args := []any{"MIGRATE", loopback, m.To.port, "", 0, migrateTimeoutMillis}
	if m.To.password != "" {
		args = append(args, "AUTH", m.To.password)
	}
	args = append(args, "KEYS")
	for _, key := range keys {
		args = append(args, key)
	}
	if err := m.From.Do(ctx, args...).Err(); err != nil {
		return fmt.Errorf("move keys of slot %d: %w", m.Slot, err)
	}
	return nil
}

func (m *Migration) setSlot(ctx context.Context, on *Node, state string, peer *Node) error {
	id, err := peer.clusterID(ctx)
	if err == nil {
		err = on.Do(ctx, "CLUSTER", "SETSLOT", m.Slot, state, id).Err()
	}
	if err != nil {
		return fmt.Errorf("SETSLOT %d %s on %s: %w", m.Slot, state, on.Addr, err)
	}
	return nil
}
