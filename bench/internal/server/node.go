package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 20 * time.Second
	startPoll    = 20 * time.Millisecond
)

func (f *Fleet) startStandalone(ctx context.Context) (*Server, error) {
	ports, err := freePorts(ctx, 1)
	if err != nil {
		return nil, err
	}
	node, err := f.startNode(ctx, ports[0])
	if err != nil {
		return nil, err
	}
	return &Server{Addrs: []string{node.Options().Addr}, nodes: []*redis.Client{node}}, nil
}

// startNode runs one redis-server without persistence and returns a client of it.
func (f *Fleet) startNode(ctx context.Context, port string, extra ...string) (*redis.Client, error) {
	logName := port + ".log"
	args := []string{"--bind", loopback, "--port", port, "--save", "", "--dir", f.dir, "--logfile", logName}
	if err := f.spawn(exec.CommandContext(ctx, f.binary, append(args, extra...)...)); err != nil {
		return nil, err
	}
	addr := net.JoinHostPort(loopback, port)
	err := await(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		log, readErr := os.ReadFile(filepath.Join(f.dir, logName))
		return nil, fmt.Errorf("redis-server (7.0.5 or later is needed) did not start: %w\n%s", errors.Join(err, readErr), log)
	}
	node := redis.NewClient(&redis.Options{Addr: addr})
	f.stops = append(f.stops, func() { _ = node.Close() })
	return node, nil
}

// await polls until ready succeeds, and gives its last error if that takes too long.
func await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(startPoll):
		}
	}
}

func listen(ctx context.Context) (*net.TCPListener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, fmt.Errorf("find a free port: %w", err)
	}
	tcp, ok := listener.(*net.TCPListener)
	if !ok {
		return nil, errors.Join(fmt.Errorf("find a free port: got a %T", listener), listener.Close())
	}
	return tcp, nil
}

// freePorts holds each port until it has them all, so that they differ.
func freePorts(ctx context.Context, n int) ([]string, error) {
	ports := make([]string, n)
	var held []net.Listener
	defer func() {
		for _, listener := range held {
			_ = listener.Close()
		}
	}()
	for i := range ports {
		listener, err := listen(ctx)
		if err != nil {
			return nil, err
		}
		held = append(held, listener)
		if _, ports[i], err = net.SplitHostPort(listener.Addr().String()); err != nil {
			return nil, err
		}
	}
	return ports, nil
}
