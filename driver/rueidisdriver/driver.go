// Package rueidisdriver runs redislua on a rueidis client.
package rueidisdriver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/wire"
)

// New wraps a standalone, Sentinel or Cluster client. The client's options stay
// as they are, and closing it remains the caller's job.
func New(client rueidis.Client) redislua.Driver { return &driver{client: client} }

type driver struct {
	client rueidis.Client
	turn   atomic.Uint64 // picks "any node"

	mu    sync.Mutex
	nodes map[string]rueidis.Client // by address; dropped after a failure
}

func (d *driver) Describe() (wire.Description, error) {
	if d.client == nil {
		return wire.Description{}, errors.New("the rueidis client is nil")
	}
	description := wire.Description{Cluster: d.client.Mode() == rueidis.ClientModeCluster}
	if d.client.Mode() == rueidis.ClientModeSentinel {
		description.Risks = []wire.Risk{{
			Problem: "rueidis stays with a deposed primary if it misses Sentinel's announcement, unless it also polls",
			Fix:     "make sure that ClientOption.Sentinel.TopologyRefreshInterval is set; it cannot be read from here",
		}}
	}
	return description, nil
}

func (d *driver) Send(ctx context.Context, addr string, commands []wire.Command) {
	node, err := d.node(ctx, addr, commands[len(commands)-1].Key)
	if err != nil {
		wire.Fail(commands, wire.NotSent(err))
		return
	}
	// A blocking command is never re-sent and takes a pooled connection to itself,
	// where WAIT stalls nobody and a deadline ends the read. Naming no keys keeps
	// rueidis from checking their slots, which it does by panicking.
	built := make(rueidis.Commands, len(commands))
	for i, c := range commands {
		built[i] = node.B().Arbitrary(c.Args...).Blocking()
	}
	for i, result := range d.exchange(ctx, addr, node, built) {
		message, err := result.ToMessage()
		if commands[i].Err = translate(err); err == nil {
			commands[i].Reply = reply(&message)
		} else if result.NonRedisError() != nil {
			d.forget()
		} else if strings.HasPrefix(err.Error(), "REDIRECT ") {
			d.follow(ctx, commands[i].Key)
		}
	}
}

// exchange keeps a client that has replicas, or follows REDIRECT, from choosing another server.
func (d *driver) exchange(ctx context.Context, addr string, node rueidis.Client, commands rueidis.Commands) []rueidis.RedisResult {
	if addr != "" || d.client.Mode() == rueidis.ClientModeCluster {
		return node.DoMulti(ctx, commands...)
	}
	if only := d.only(); only != nil {
		return only.DoMulti(ctx, commands...)
	}
	primary, release := d.client.Dedicate()
	defer release()
	return primary.DoMulti(ctx, commands...)
}

// only returns a client for the one server that the client knows, or nil if it knows several.
func (d *driver) only() rueidis.Client {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes == nil {
		d.nodes = d.client.Nodes()
	}
	if len(d.nodes) == 1 {
		if d.client.Mode() == rueidis.ClientModeSentinel {
			return d.client // it follows Sentinel, which its node would not
		}
		for _, node := range d.nodes {
			return node
		}
	}
	return nil
}

// follow has the client learn of a node by being redirected to it, as we were.
func (d *driver) follow(ctx context.Context, key string) {
	d.client.Do(ctx, d.client.B().Pttl().Key(key).Build())
	d.forget()
}

// node finds the client of the server at addr.
func (d *driver) node(ctx context.Context, addr, key string) (rueidis.Client, error) {
	if addr == "" {
		if d.client.Mode() != rueidis.ClientModeCluster {
			return d.client, nil
		}
		// The client would send every pipeline without a key to one node, dead or not.
		nodes := d.client.Nodes()
		if addrs := slices.Sorted(maps.Keys(nodes)); len(addrs) > 0 {
			return nodes[addrs[d.turn.Add(1)%uint64(len(addrs))]], nil
		}
		return d.client, nil
	}
	if node := d.known(addr); node != nil {
		return node, nil
	}
	d.follow(ctx, key)
	if node := d.known(addr); node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("the client does not know the node %s yet", addr)
}

func (d *driver) known(addr string) rueidis.Client {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes[addr] == nil {
		d.nodes = d.client.Nodes()
	}
	return d.nodes[addr]
}

func (d *driver) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nodes = nil
}

func (d *driver) Subscribe(ctx context.Context, addr string, channels []string, ready func(), deliver func(channel, message string)) error {
	node, err := d.node(ctx, addr, "")
	if err != nil {
		return err
	}
	connection, _ := node.Dedicate()
	defer connection.Close()
	closed := connection.SetPubSubHooks(rueidis.PubSubHooks{
		OnMessage: func(m rueidis.PubSubMessage) { deliver(m.Channel, m.Message) },
		OnSubscription: func(s rueidis.PubSubSubscription) {
			if s.Kind == "subscribe" && s.Count == int64(len(channels)) {
				ready()
			}
		},
	})
	if err := connection.Do(ctx, connection.B().Subscribe().Channel(channels...).Build()).Error(); err != nil {
		return translate(err)
	}
	select {
	case err := <-closed:
		return translate(errors.Join(errors.New("the subscription's connection closed"), err))
	case <-ctx.Done():
		return ctx.Err()
	}
}
