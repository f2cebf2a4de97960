package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/driver/goredisdriver"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/internal/testserver"
)

const (
	patience    = 20 * time.Second // long, so that a busy machine is not taken for an outage
	connections = 20               // of each client, whatever the number of cores
)

// A site is where the demo's processes meet.
type site struct {
	RedisURL string
	Prefix   string // of every key
	Database string
}

// connect returns a client whose connections go over link, unless that is nil.
// It does not retry, which would only slow plain cache-aside down in the outage.
func (s site) connect(over *link) (*redis.Client, error) {
	options, err := redis.ParseURL(s.RedisURL)
	if err != nil {
		return nil, errors.New("REDIS_URL is not like redis://user:password@host:6379/0") // err may quote the password
	}
	options.MaxRetries, options.DialerRetries = -1, 1
	options.PoolSize = connections
	options.ReadTimeout, options.PoolTimeout = patience, patience
	if over != nil {
		options.Dialer = over.carry(redis.NewDialer(options))
	}
	return redis.NewClient(options), nil
}

func (s site) runner(client *redis.Client) (*redislua.Runner, error) {
	return redislua.New(goredisdriver.New(client),
		redislua.Options{Prefix: s.Prefix, Timeout: patience, Logger: slog.New(slog.DiscardHandler)})
}

// A world is one run's Redis and database.
type world struct {
	site
	scale
	closers
	admin *redis.Client
	db    *store.Store
}

// open must be followed by close, even if it fails.
func (w *world) open(ctx context.Context) error {
	if err := w.openRedis(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "redislua-demo-")
	if err != nil {
		return err
	}
	w.onClose(func() error { return os.RemoveAll(dir) })
	w.Database = filepath.Join(dir, "shop.db")
	if w.db, err = store.Open(ctx, w.Database); err != nil {
		return err
	}
	w.onClose(w.db.Close)
	products := make([]store.Product, w.products)
	for i := range products {
		products[i] = product(int64(i + 1))
	}
	return w.db.Insert(ctx, products...)
}

func product(id int64) store.Product {
	return store.Product{ID: id, Name: fmt.Sprintf("Product %d", id), Cents: 99 + 100*(id%50)}
}

func (w *world) openRedis(ctx context.Context) (err error) {
	w.Prefix, w.RedisURL = "redislua-demo-"+rand.Text(), os.Getenv("REDIS_URL")
	borrowed := w.RedisURL != ""
	if !borrowed {
		w.onClose(func() error { testserver.Shutdown(); return nil })
		server, err := testserver.Start(ctx, testserver.Spec{})
		if err != nil {
			return err
		}
		w.RedisURL = "redis://" + server.Addrs()[0]
	}
	if w.admin, err = w.connect(nil); err != nil {
		return err
	}
	w.onClose(w.admin.Close)
	if err := w.admin.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("cannot use Redis at %s: %w", w.admin.Options().Addr, err)
	}
	if borrowed {
		w.onClose(w.deleteKeys)
	}
	fmt.Printf("Redis at %s, keys under %s\n", w.admin.Options().Addr, w.Prefix)
	return nil
}

func (w *world) deleteKeys() error {
	ctx := context.Background()
	for cursor := uint64(0); ; {
		keys, next, err := w.admin.Scan(ctx, cursor, w.Prefix+":*", 1000).Result()
		if len(keys) > 0 {
			err = w.admin.Unlink(ctx, keys...).Err()
		}
		if err != nil {
			return fmt.Errorf("keys under %s are left: %w", w.Prefix, err)
		}
		if cursor = next; cursor == 0 {
			return nil
		}
	}
}

// closers are deferred calls that outlive a function.
type closers []func() error

func (c *closers) onClose(fn func() error) { *c = append(*c, fn) }

func (c *closers) close() (err error) {
	for i := len(*c) - 1; i >= 0; i-- {
		err = errors.Join(err, (*c)[i]())
	}
	return err
}
