package testserver

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollInterval = 10 * time.Millisecond

// errExited ends a poll at once: the server it waits for is gone.
var errExited = errors.New("the server exited")

// poll calls check until it succeeds. When ctx ends first, the error says what
// was still wrong.
func poll(ctx context.Context, check func(context.Context) error) error {
	for {
		err := check(ctx)
		if err == nil || errors.Is(err, errExited) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}

// pollEach polls check on one node after another.
func pollEach(ctx context.Context, nodes []*Node, check func(context.Context, *Node) error) error {
	for _, n := range nodes {
		if err := poll(ctx, func(ctx context.Context) error { return check(ctx, n) }); err != nil {
			return fmt.Errorf("%s: %w", n.Addr, err)
		}
	}
	return nil
}
