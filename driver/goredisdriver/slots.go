package goredisdriver

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua/internal/wire"
)

// mapped reports whether the client has its own map of the Cluster. It asks one
// node at a time for the first, and serves nothing while that node hangs.
func mapped(ctx context.Context, cluster *redis.ClusterClient) (bool, error) {
	const patience = 100 * time.Millisecond
	outcome := make(chan error, 1)
	go func() { // ends by the client's own timeouts, or when that is closed
		_, err := cluster.MasterForKey(ctx, "")
		outcome <- err
	}()
	select {
	case err := <-outcome:
		if errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
			err = nil
		}
		return err == nil, err
	case <-time.After(patience):
		return false, nil
	}
}

// mapSource returns the node to ask for CLUSTER SLOTS, or "" to leave that to the client.
func (d *driver) mapSource(ctx context.Context, cluster *redis.ClusterClient, addr string) string {
	o := cluster.Options()
	switch {
	case o.ClusterSlots != nil:
		return ""
	case addr != "" || len(o.Addrs) == 0:
		return addr
	}
	if ready, err := mapped(ctx, cluster); ready || err != nil {
		return ""
	}
	return o.Addrs[d.turn.Add(1)%uint64(len(o.Addrs))]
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
