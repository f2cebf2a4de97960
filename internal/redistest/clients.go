package redistest

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redislua/redislua/internal/testserver"
)

// GoRedis returns a new go-redis client, whatever the subtest's kind, with
// defaults for all that the deployment and opts leave open.
func (e *Env) GoRedis(opts ...Option) redis.UniversalClient {
	s, d := e.settings(opts), e.Deployment
	options := &redis.UniversalOptions{
		Addrs:      s.addrs,
		MasterName: s.masterName,
		Username:   s.user,
		Password:   s.password,
		TLSConfig:  s.tls,
	}
	if s.link != nil {
		options.Dialer = s.link.Dial
	}
	if s.resp2 {
		options.Protocol = 2
	}
	if s.readReplicas {
		// On Sentinel, ReadOnly would send the writes to a replica as well.
		options.ReadOnly = d.Spec.Topology == testserver.Cluster
		options.RouteRandomly = d.Spec.Topology == testserver.Sentinel
	}
	if s.clientCache {
		options.ClientSideCacheConfig = &redis.ClientSideCacheConfig{}
	}
	client := redis.NewUniversalClient(options)
	e.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Rueidis is as GoRedis, for a rueidis client.
func (e *Env) Rueidis(opts ...Option) rueidis.Client {
	e.t.Helper()
	s, d := e.settings(opts), e.Deployment
	options := rueidis.ClientOption{
		InitAddress:  s.addrs,
		Sentinel:     rueidis.SentinelOption{MasterSet: s.masterName, TLSConfig: s.tls},
		Username:     s.user,
		Password:     s.password,
		TLSConfig:    s.tls,
		AlwaysRESP2:  s.resp2,
		DisableCache: s.resp2 || s.plain, // a sentinel has no tracking

		ForceSingleClient: s.plain,
	}
	if s.link != nil {
		options.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return s.link.Dial(ctx, "tcp", addr)
		}
	}
	if s.readReplicas {
		options.SendToReplicas = func(cmd rueidis.Completed) bool { return cmd.IsReadOnly() }
		if d.Spec.Topology == testserver.Standalone {
			for _, replica := range d.Nodes()[1:] {
				options.Standalone.ReplicaAddress = append(options.Standalone.ReplicaAddress, replica.Addr)
			}
		}
	}
	client, err := NewRueidis(options)
	e.check(err)
	e.t.Cleanup(client.Close)
	return client
}

// NewRueidis is rueidis.NewClient with small buffers. At the default of over 1 MB for each
// connection, the tests take gigabytes under the race detector, and stall while they get them.
func NewRueidis(options rueidis.ClientOption) (rueidis.Client, error) {
	options.ReadBufferEachConn, options.WriteBufferEachConn, options.RingScaleEachConn = 16<<10, 16<<10, 6
	return rueidis.NewClient(options)
}
