package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A crew is the worker processes of a sale. If one fails, all are killed.
type crew struct {
	group   *errgroup.Group
	stalled chan struct{}

	mu        sync.Mutex
	confirmed map[string]bool // the orders that a buyer was told had succeeded
}

func newCrew(ctx context.Context) (*crew, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return &crew{group: group, stalled: make(chan struct{}, 1), confirmed: map[string]bool{}}, ctx
}

// start runs a worker, which gets SIGKILL when ctx ends. That is not its failure.
func (c *crew) start(ctx context.Context, t task) {
	c.group.Go(func() error {
		if err := c.supervise(ctx, t); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (c *crew) supervise(ctx context.Context, t task) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(t)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"="+string(encoded)), &stderr
	if _, err := cmd.StdinPipe(); err != nil { // it closes if this process dies
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		c.hear(lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("a worker failed: %w: %s", err, stderr.String())
	}
	return nil
}

func (c *crew) hear(line string) {
	if line == stalledLine {
		select {
		case c.stalled <- struct{}{}:
		default:
		}
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed[line] = true
}
