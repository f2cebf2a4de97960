// Package contender puts redislua and its peers behind common interfaces.
//
// Every library gets its own connections, and both Redis clients keep their default options.
package contender

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/zeromicro/go-zero/core/logx"
	zeroredis "github.com/zeromicro/go-zero/core/stores/redis"

	"github.com/redislua/redislua/bench/internal/server"
)

// Identity tells the contenders of a row apart.
type Identity struct {
	Name string
	Ours bool // redislua on one of its drivers, rather than a peer
}

// Of is a library that offers a T, given the settings C.
type Of[C, T any] struct {
	Identity
	Open func(ctx context.Context, env *Env, config C) (T, error)
}

func peer[C, T any](name string, open func(context.Context, *Env, C) (T, error)) Of[C, T] {
	return Of[C, T]{Identity: Identity{Name: name}, Open: open}
}

// Env is where one contender runs, and owns what it opens.
type Env struct {
	Server *server.Server
	// Namespace starts every key and name, so that contenders do not meet on the server.
	Namespace string

	closers []func() error
}

// OnClose adds a step to Close.
func (e *Env) OnClose(step func() error) { e.closers = append(e.closers, step) }

// Close closes what was opened, latest first.
func (e *Env) Close() error {
	var errs []error
	for _, step := range slices.Backward(e.closers) {
		errs = append(errs, step())
	}
	e.closers = nil
	return errors.Join(errs...)
}

// own closes with the Env something whose Close cannot fail.
func (e *Env) own(resource interface{ Close() }) {
	e.OnClose(func() error {
		resource.Close()
		return nil
	})
}

func (e *Env) goRedis() redis.UniversalClient {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: e.Server.Addrs, IsClusterMode: e.Server.Cluster})
	e.OnClose(client.Close)
	return client
}

func (e *Env) rueidisOption() rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: slices.Clone(e.Server.Addrs)}
}

func (e *Env) rueidis() (rueidis.Client, error) {
	client, err := rueidis.NewClient(e.rueidisOption())
	if err != nil {
		return nil, fmt.Errorf("connect with rueidis: %w", err)
	}
	e.own(client)
	return client, nil
}

// go-zero logs statistics to standard output as soon as it is linked in.
func init() { logx.Disable() }

// goZero has nothing to close: go-zero keeps one pool for each address as long as the process lives.
func (e *Env) goZero() (*zeroredis.Redis, error) {
	// Before Redis 7.2 each new connection's CLIENT SETINFO fails, and that would trip go-zero's breaker.
	conf := zeroredis.RedisConf{Host: e.Server.Addrs[0], Type: zeroredis.NodeType, DisableIdentity: true}
	if e.Server.Cluster {
		conf.Type = zeroredis.ClusterType
	}
	return zeroredis.NewRedis(conf)
}
