package goredisdriver

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua/internal/wire"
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

	// go-redis gives out its node clients by key, not by address, so try keys until one fits.
	const tries = 1024
	var o *redis.Options
	for i := range tries {
		owner, err := cluster.MasterForKey(ctx, strconv.Itoa(i))
		if err != nil && o == nil {
			return nil, err
		}
		if err == nil {
			if o = owner.Options(); o.Addr == addr || o.NodeAddress == addr {
				return d.remember(addr, owner), nil
			}
		}
	}
	cluster.ReloadState(ctx)
	// Until the client has caught up with the Cluster, dial the node as it would.
	return &node{temporary: true, client: redis.NewClient(&redis.Options{
		Addr: addr, Dialer: o.Dialer, OnConnect: o.OnConnect, Protocol: o.Protocol, DB: o.DB,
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

// slots answers CLUSTER SLOTS from wherever the client gets its own map, which
// for NewFailoverClusterClient is Sentinel.
func slots(ctx context.Context, cluster *redis.ClusterClient) (wire.Reply, error) {
	source := cluster.Options().ClusterSlots
	if source == nil {
		value, err := cluster.Do(ctx, "CLUSTER", "SLOTS").Result()
		return reply(value), translate(err)
	}
	ranges, err := source(ctx)
	var items []wire.Reply
	for _, r := range ranges {
		if len(r.Nodes) > 0 {
			host, port, _ := net.SplitHostPort(r.Nodes[0].Addr)
			number, _ := strconv.ParseInt(port, 10, 64)
			items = append(items, wire.List(wire.Int(int64(r.Start)), wire.Int(int64(r.End)), wire.List(wire.Str(host), wire.Int(number))))
		}
	}
	return wire.List(items...), translate(err)
}
