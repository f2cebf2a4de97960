// Package goredisdriver runs redislua on a go-redis v9 client.
package goredisdriver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/wire"
)

// New wraps a standalone, Sentinel or Cluster client. The client's options stay
// as they are, and closing it remains the caller's job. redislua.New refuses
// any other kind of client, with the reason.
func New(client redis.UniversalClient) redislua.Driver {
	return &driver{client: client, nodes: map[string]*node{}}
}

type driver struct {
	client redis.UniversalClient
	turn   atomic.Uint64 // picks among a Cluster client's initial addresses

	mu    sync.Mutex
	nodes map[string]*node // by address
}

func (d *driver) Describe() (wire.Description, error) {
	switch c := d.client.(type) {
	case *redis.Client:
		if c != nil {
			return wire.Description{Risks: poolRisks(c.Options().PoolSize)}, nil
		}
	case *redis.ClusterClient:
		if c != nil {
			return wire.Description{Cluster: true, Risks: poolRisks(c.Options().PoolSize)}, nil
		}
	case *redis.Ring:
		return wire.Description{}, errors.New("a go-redis Ring moves keys to another shard when one fails, " +
			"which would give a lock two holders; use Redis Cluster or a single primary")
	case nil:
	default:
		return wire.Description{}, fmt.Errorf("a %T does not tell which primary a key is on; "+
			"pass a *redis.Client or a *redis.ClusterClient", c)
	}
	return wire.Description{}, errors.New("the go-redis client is nil")
}

func poolRisks(size int) []wire.Risk {
	const enough = 8
	if size >= enough {
		return nil
	}
	return []wire.Risk{{
		Problem: fmt.Sprintf("go-redis PoolSize is %d, so a renewal may have to wait for a connection", size),
		Fix:     fmt.Sprintf("set PoolSize to %d or more", enough),
	}}
}

// once keeps go-redis from re-sending the pipeline that it is part of.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (d *driver) Send(ctx context.Context, addr string, commands []wire.Command) {
	if cluster, ok := d.client.(*redis.ClusterClient); ok && slices.Equal(commands[0].Args, []string{"CLUSTER", "SLOTS"}) {
		if addr = d.mapSource(ctx, cluster, addr); addr == "" {
			commands[0].Reply, commands[0].Err = slots(ctx, cluster)
			return
		}
	}
	n, err := d.node(ctx, addr)
	if err != nil {
		wire.Fail(commands, wire.NotSent(err))
		return
	}
	defer n.release()

	ctx = redis.WithoutCache(ctx)
	deadline, _ := ctx.Deadline()
	pipeline := n.within(time.Until(deadline)).Pipeline()
	sent := make([]*redis.Cmd, len(commands))
	for i, c := range commands {
		args := make([]any, len(c.Args))
		for k, arg := range c.Args {
			args[k] = arg
		}
		sent[i] = redis.NewCmd(ctx, args...)
		_ = pipeline.Process(ctx, once{sent[i]}) // only queues
	}
	_, failure := pipeline.Exec(ctx)
	if errors.Is(failure, redis.ErrClosed) {
		d.forget(addr)
	}
	for i, cmd := range sent {
		value, err := cmd.Result()
		if value == nil && err == nil {
			err = failure // a hook ended the pipeline before it was sent
		}
		commands[i].Reply, commands[i].Err = reply(value), translate(err)
	}
}

func (d *driver) Subscribe(ctx context.Context, addr string, channels []string, ready func(), deliver func(channel, message string)) error {
	n, err := d.node(ctx, addr)
	if err != nil {
		return wire.Broken(err)
	}
	defer n.release()

	const handshake = 2 * time.Second
	subscription := n.client.WithTimeout(handshake).Subscribe(ctx, channels...)
	end := func() { _ = subscription.Close() }
	defer end()
	defer context.AfterFunc(ctx, end)()
	for confirmed := 0; ; {
		received, err := subscription.Receive(ctx)
		if err != nil {
			return translate(err)
		}
		switch m := received.(type) {
		case *redis.Subscription:
			if confirmed++; confirmed > len(channels) {
				return errors.New("go-redis moved the subscription to another connection")
			} else if confirmed == len(channels) {
				ready()
			}
		case *redis.Message:
			deliver(m.Channel, m.Payload)
		}
	}
}
