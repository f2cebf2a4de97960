package main

import (
	"context"
	"net"
	"sync"
	"syscall"
)

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// A link is the network between the instances and Redis. Cutting it looks like
// a crashed server to them, and leaves the server alone.
type link struct {
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func (l *link) carry(dial dialer) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		l.mu.Lock()
		down := l.down
		l.mu.Unlock()
		if down {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.conns = append(l.conns, conn); l.down {
			_ = conn.Close() // it was cut during the dial
		}
		return conn, nil
	}
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}
