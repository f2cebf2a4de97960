package testserver

import (
	"context"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"
)

// startSentinels waits for the replicas first: a sentinel learns of them from
// the primary's INFO, which it reads at once and then only every ten seconds.
func (d *Deployment) startSentinels(ctx context.Context) error {
	if err := pollEach(ctx, d.nodes[:1], d.checkReplication); err != nil {
		return err
	}
	if err := d.configure(d.sentinels, d.sentinelConfig); err != nil {
		return err
	}
	return launch(ctx, d.sentinels)
}

func (d *Deployment) sentinelPrimary(ctx context.Context) (*Node, error) {
	sentinel, err := firstResponsive(d.sentinels)
	if err != nil {
		return nil, err
	}
	return d.primaryAccordingTo(ctx, sentinel)
}

func (d *Deployment) primaryAccordingTo(ctx context.Context, sentinel *Node) (*Node, error) {
	addr, err := sentinel.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", d.MasterName).StringSlice()
	if err != nil {
		return nil, err
	}
	return d.nodeAt(net.JoinHostPort(addr[0], addr[1]))
}

func (d *Deployment) checkSentinels(ctx context.Context, primary *Node) error {
	for _, sentinel := range d.sentinels {
		if err := d.checkSentinel(ctx, sentinel, primary); err != nil {
			return fmt.Errorf("sentinel %s: %w", sentinel.Addr, err)
		}
	}
	return nil
}

func (d *Deployment) checkSentinel(ctx context.Context, sentinel, primary *Node) error {
	seen, err := d.primaryAccordingTo(ctx, sentinel)
	if err != nil {
		return err
	}
	if seen != primary {
		return fmt.Errorf("takes %s for the primary, not %s", seen.Addr, primary.Addr)
	}
	c := sentinel.Client()
	defer func() { _ = c.Close() }()
	// Any further flag is a complaint, such as "disconnected".
	for _, want := range []struct {
		query []any
		flags string
		count int
	}{
		{[]any{"SENTINEL", "MASTERS"}, "master", 1},
		{[]any{"SENTINEL", "REPLICAS", d.MasterName}, "slave", d.Spec.Replicas},
		{[]any{"SENTINEL", "SENTINELS", d.MasterName}, "sentinel", sentinelCount - 1},
	} {
		cmd := redis.NewMapStringStringSliceCmd(ctx, want.query...)
		if err := c.Process(ctx, cmd); err != nil {
			return err
		}
		healthy := 0
		for _, instance := range cmd.Val() {
			if instance["flags"] == want.flags && instance["runid"] != "" && instance["master-link-status"] != "err" {
				healthy++
			}
		}
		if healthy != want.count {
			return fmt.Errorf("%v lists %d healthy, want %d", want.query, healthy, want.count)
		}
	}
	return nil
}
