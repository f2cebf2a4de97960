package drill

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/bloomlua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/driver/rueidisdriver"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/getorlock"
	"github.com/redislua/redislua/internal/faultnet"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/lock"
)

// Most locks have a short TTL, so that leases run out during a fault.
const (
	shortTTL   = 1500 * time.Millisecond
	defaultTTL = 10 * time.Second
)

var filterSize = bloomlua.Size{Capacity: 20_000}

// A client is one application process: a Redis client, a Runner, and every feature.
type client struct {
	tally
	drill *drill
	index int
	name  string
	local bool
	link  *faultnet.Link // nil unless the drill breaks links

	runner         *redislua.Runner
	plain, guarded *cache
	filter         *bloomlua.Filter
	lockers        map[time.Duration]*lock.Locker // by TTL
}

// A cache is a client's view of one table.
type cache struct {
	*getorlock.Cache[int, int]
	table   *table
	loading atomic.Int64
}

func newClient(d *drill, index int, kind string, local bool) *client {
	c := &client{drill: d, index: index, name: kind, local: local}
	if local {
		c.name += " with a local tier"
	}
	if d.links {
		c.link = faultnet.New(nil)
		d.Cleanup(c.link.Close)
	}
	var driver redislua.Driver
	var disconnect func()
	succeed(d, "connecting", func() (err error) {
		driver, disconnect, err = connect(kind, d.servers.Addrs(), d.servers.MasterName, c.link)
		return err
	})
	d.Cleanup(disconnect)
	c.runner = must(redislua.New(driver, redislua.Options{OnEvent: c.hook, Logger: slog.New(slog.DiscardHandler)}))
	d.Cleanup(func() { _ = c.runner.Close() }) // the load stops in mid-call, so something may be owed

	c.filter = must(bloomlua.New(c.runner, "ids"))
	c.plain, c.guarded = c.newCache("plain", d.plain, nil), c.newCache("guarded", d.guarded, c.filter)
	c.lockers = map[time.Duration]*lock.Locker{
		shortTTL:   must(lock.New(c.runner, lock.Config{TTL: shortTTL})),
		defaultTTL: must(lock.New(c.runner, lock.Config{})),
	}
	return c
}

// connect makes a client with default options. Unlike redistest, it needs no
// test, and lets both kinds share a deployment.
func connect(kind string, addrs []string, masterName string, link *faultnet.Link) (redislua.Driver, func(), error) {
	if kind == redistest.GoRedis {
		options := &redis.UniversalOptions{Addrs: addrs, MasterName: masterName}
		if link != nil {
			options.Dialer = link.Dial
		}
		c := redis.NewUniversalClient(options)
		return goredisdriver.New(c), func() { _ = c.Close() }, nil
	}
	options := rueidis.ClientOption{InitAddress: addrs, Sentinel: rueidis.SentinelOption{MasterSet: masterName}}
	if link != nil {
		options.DialCtxFn = func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return link.Dial(ctx, "tcp", addr)
		}
	}
	c, err := redistest.NewRueidis(options)
	if err != nil {
		return nil, nil, err
	}
	return rueidisdriver.New(c), c.Close, nil
}

func (c *client) newCache(name string, t *table, filter getorlock.Filter) *cache {
	view := &cache{table: t}
	config := getorlock.Config[int, int]{Name: name, Filter: filter}
	config.Load = func(_ context.Context, id int) (int, error) {
		c.drill.sawLoads(view.loading.Add(1))
		defer view.loading.Add(-1)
		version := t.version(id)
		time.Sleep(5 * time.Millisecond) // lets a write overtake the load
		if version == 0 {
			return 0, getorlock.ErrNotFound
		}
		return version, nil
	}
	if c.local {
		config.Local.Size = 1000
	}
	view.Cache = must(getorlock.New(c.runner, config))
	return view
}

var echo = redislua.NewScript("echo", "return 1")

// ping runs a script on keys that cover every shard of a test Cluster.
func ping(ctx context.Context, r *redislua.Runner) error {
	calls := make([]redislua.Call, 8)
	for i := range calls {
		calls[i] = redislua.Call{Script: echo, Keys: []string{strconv.Itoa(i)}}
	}
	for i, result := range r.RunMany(ctx, calls) {
		if result.Err != nil {
			return fmt.Errorf("key %d: %w", i, result.Err)
		}
	}
	return nil
}

// What a client counts besides the Runner's events.
const (
	called  event.Kind = "call"
	failed  event.Kind = "failed call"
	read    event.Kind = "read"
	written event.Kind = "acknowledged write"
	granted event.Kind = "granted lock"
	added   event.Kind = "filter add"
	checked event.Kind = "filter answer"
	built   event.Kind = "filter build"
)

// A tally counts what has happened.
type tally struct {
	mu     sync.Mutex
	counts map[event.Kind]int
}

func (t *tally) hook(_ context.Context, e event.Event) { t.note(e.Kind) }

func (t *tally) note(kind event.Kind) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[event.Kind]int{}
	}
	t.counts[kind]++
}

func (t *tally) count(kind event.Kind) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[kind]
}
