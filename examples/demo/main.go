// Demo replays four kinds of trouble on a product catalogue, with plain
// cache-aside and with redislua, and prints what the database suffered. It then
// holds a flash sale among processes, one of which it kills.
//
// It uses the standalone server at REDIS_URL, touching only keys under a prefix
// of its own, or else starts a server. It fails if a guarantee does not hold.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// A scale is the size of a run.
type scale struct {
	products int
	reads    int // in each period, over all instances
	period   time.Duration
	crowd    int // callers in the stampede
	items    int // in the flash sale
}

var (
	full  = scale{products: 1000, reads: 3000, period: time.Second, crowd: 400, items: 1000}
	quick = scale{products: 50, reads: 200, period: 100 * time.Millisecond, crowd: 40, items: 40}
)

func main() {
	small := flag.Bool("quick", false, "check the guarantees on a run too small to measure")
	flag.Parse()
	size := full
	if *small {
		size = quick
	}
	logging.Disable() // go-redis would log each dial of the outage

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if encodedTask, isWorker := os.LookupEnv(workerEnv); isWorker {
		err = work(ctx, encodedTask)
	} else {
		err = run(ctx, size)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, size scale) (err error) {
	w := &world{scale: size}
	defer func() {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, w.close())
	}()
	if err := w.open(ctx); err != nil {
		return err
	}
	if err := compare(ctx, w); err != nil {
		return err
	}
	return flashSale(ctx, w)
}
