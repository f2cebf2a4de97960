package goredisdriver

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A node is the client of one server.
type node struct {
	client    *redis.Client
	temporary bool
	timed     atomic.Pointer[redis.Client]
}

// within returns a view of the client, on the same pool, whose reads and writes
// end after about the timeout. go-redis itself ignores deadlines by default.
func (n *node) within(timeout time.Duration) *redis.Client {
	const step = 10 * time.Millisecond
	timeout = max(timeout, 0).Truncate(step) + step
	timed := n.timed.Load()
	if timed == nil || timed.Options().ReadTimeout != timeout {
		timed = n.client.WithTimeout(timeout)
		n.timed.Store(timed)
	}
	return timed
}

func (n *node) release() {
	if n.temporary {
		_ = n.client.Close()
	}
}

// node finds the client of the server at addr.
func (d *driver) node(ctx context.Context, addr string) (*node, error) {
	d.mu.Lock()
	known := d.nodes[addr]
	d.mu.Unlock()
	if known != nil {
		return known, nil
	}
	cluster, ok := d.client.(*redis.ClusterClient)
	if !ok {
		return d.remember(addr, d.client.(*redis.Client)), nil
	}

	if ready, err := mapped(ctx, cluster); err != nil {
		return nil, err
	} else if ready {
		// go-redis gives out its node clients by key, not by address, so try keys until one fits.
		const tries = 1024
		for i := range tries {
			owner, err := cluster.MasterForKey(ctx, strconv.Itoa(i))
			if err == nil && (owner.Options().Addr == addr || owner.Options().NodeAddress == addr) {
				return d.remember(addr, owner), nil
			}
		}
		cluster.ReloadState(ctx)
	}
	// Until the client has caught up with the Cluster, dial the node as it would.
	o := cluster.Options()
	return &node{temporary: true, client: o.NewClient(&redis.Options{
		Addr: addr, Dialer: o.Dialer, TLSConfig: o.TLSConfig, OnConnect: o.OnConnect, Protocol: o.Protocol,
		ClientName: o.ClientName, Username: o.Username, Password: o.Password,
		CredentialsProvider:          o.CredentialsProvider,
		CredentialsProviderContext:   o.CredentialsProviderContext,
		StreamingCredentialsProvider: o.StreamingCredentialsProvider,
		DialerRetries:                1,
		DisableIdentity:              true,
	})}, nil
}

func (d *driver) remember(addr string, client *redis.Client) *node {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nodes[addr] = &node{client: client}
	return d.nodes[addr]
}

func (d *driver) forget(addr string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.nodes, addr)
}
