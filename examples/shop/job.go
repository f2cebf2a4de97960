package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redislua/redislua/lock"
)

// everyTick runs job once in each period, on whichever instance comes first,
// until ctx ends. If job fails, an instance that was waiting runs it again.
func everyTick(ctx context.Context, locker *lock.Locker, period time.Duration, job func(ctx context.Context, tick int64) error) {
	for {
		next := time.Now().Truncate(period).Add(period)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(next)):
		}
		// The id comes from the schedule, so instances agree on it though their clocks
		// differ. It is remembered for longer than any of them can be late.
		tick := next.UnixMilli()
		err := locker.Once(ctx, fmt.Sprintf("tick:%d", tick), period+time.Hour, func(ctx context.Context) error {
			return job(ctx, tick)
		})
		switch {
		case err == nil:
			slog.Info("job done", "tick", tick)
		case !errors.Is(err, lock.ErrAlreadyDone) && ctx.Err() == nil:
			slog.Error("job failed", "tick", tick, "error", err)
		}
	}
}
