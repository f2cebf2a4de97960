// Shop is a small HTTP service to copy from: a cached catalogue, a flash sale
// and a periodic job, on SQLite and Redis. Any number of instances can run together.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/examples/shop/store"
	"github.com/redislua/redislua/lock"
)

type config struct {
	listen, database, redisURL, client string
	redisTimeout, tick                 time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8080", "the HTTP address")
	flag.StringVar(&c.database, "db", "shop.db", "the SQLite file")
	flag.StringVar(&c.redisURL, "redis", "redis://127.0.0.1:6379", "the Redis URL")
	flag.StringVar(&c.client, "client", "goredis", "goredis or rueidis")
	flag.DurationVar(&c.redisTimeout, "redis-timeout", time.Second, "the limit on each exchange with Redis")
	flag.DurationVar(&c.tick, "tick", time.Minute, "the period of the job")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, c); err != nil {
		slog.Error("shop failed", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends. It then stops in reverse order: requests and the
// job, the Runner, the Redis client, the database.
func run(ctx context.Context, c config) (err error) {
	if c.tick < time.Millisecond {
		return errors.New("-tick must be at least 1ms")
	}
	db, err := store.Open(ctx, c.database)
	if err != nil {
		return err
	}
	defer db.Close()
	driver, closeClient, err := connect(c.client, c.redisURL)
	if err != nil {
		return err
	}
	defer closeClient()
	hook, metrics, err := newMetrics()
	if err != nil {
		return err
	}
	runner, err := redislua.New(driver, redislua.Options{Prefix: "shop", Timeout: c.redisTimeout, OnEvent: hook})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runner.Close()) }() // it tells of invalidations still owed

	locker, err := lock.New(runner, lock.Config{})
	if err != nil {
		return err
	}
	catalog, err := newCatalog(runner, db)
	if err != nil {
		return err
	}
	if err := catalog.ensureFilter(ctx); err != nil {
		slog.Warn("starting without the filter of ids", "error", err)
	}
	shop := &api{catalog: catalog, seller: &sale.Seller{DB: db, Locker: locker, Authorize: authorize}}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return serve(ctx, c.listen, shop.routes(metrics)) })
	group.Go(func() error {
		everyTick(ctx, locker, c.tick, func(ctx context.Context, tick int64) error {
			return errors.Join(db.WriteReport(ctx, tick), catalog.ensureFilter(ctx))
		})
		return nil
	})
	return group.Wait()
}

// authorize stands for the call to a payment provider.
func authorize(ctx context.Context, orderID string) error {
	slog.InfoContext(ctx, "payment authorized", "order", orderID)
	return nil
}

// serve answers requests until ctx ends, and lets those in progress finish.
func serve(ctx context.Context, addr string, handler http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	slog.Info("listening", "addr", listener.Addr().String())
	server := &http.Server{Handler: handler, ReadTimeout: requestTimeout}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	slog.Info("draining")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return server.Shutdown(grace)
}
