package faultnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// countedBytes is how much of each request is kept for Count.
const countedBytes = 4096

// Link carries one client's connections. It is safe for concurrent use.
type Link struct {
	serverTLS *tls.Config
	closed    chan struct{}
	relaying  sync.WaitGroup
	writes    atomic.Int64

	mu       sync.Mutex
	relays   map[*relay]struct{} // nil once closed
	faults   faults
	drops    []*Drop // armed
	holds    []*hold // armed
	held     int
	requests map[string]int
}

// New returns a healthy link. With serverTLS, the link itself speaks TLS to the
// servers, since it must read the traffic; the client then speaks none.
func New(serverTLS *tls.Config) *Link {
	return &Link{
		serverTLS: serverTLS,
		closed:    make(chan struct{}),
		relays:    map[*relay]struct{}{},
		requests:  map[string]int{},
	}
}

// Dial connects through the link to addr, a loopback IP address and a port.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(addr); err != nil || !target.Addr().IsLoopback() {
		return nil, fmt.Errorf("faultnet: %q is not a loopback IP address and port", addr)
	}
	server, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if l.serverTLS != nil {
		server = tls.Client(server, l.serverTLS)
	}
	outer, inner, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	r := &relay{link: l, client: inner, server: server, repliesEnded: make(chan struct{})}
	if l.relays == nil || l.faults.refusing {
		r.close()
		_ = outer.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Addr: server.RemoteAddr(), Err: syscall.ECONNREFUSED}
	}
	l.relays[r] = struct{}{}
	l.relaying.Go(func() {
		r.run()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.relays, r)
	})
	return &clientConn{TCPConn: outer, link: l, remote: server.RemoteAddr()}, nil
}

// Close ends all connections and the link's goroutines. It may be called twice.
func (l *Link) Close() {
	l.mu.Lock()
	if l.relays != nil {
		close(l.closed)
	}
	for r := range l.relays {
		r.close()
	}
	l.relays = nil
	l.mu.Unlock()
	l.relaying.Wait()
}

// Writes returns how many times the client has written to a connection: once
// for each round trip, unless a pipeline outgrows its buffer. Handshakes and
// keep-alive PINGs count too.
func (l *Link) Writes() int { return int(l.writes.Load()) }

// Count returns how many of the client's requests, delivered or not, had match
// in their first 4 KiB.
func (l *Link) Count(match string) int {
	match = strings.ToLower(match)
	l.mu.Lock()
	defer l.mu.Unlock()
	total := 0
	for text, n := range l.requests {
		if strings.Contains(text, match) {
			total += n
		}
	}
	return total
}

// ResetCounts sets Writes and Count to zero, and frees the requests kept for Count.
func (l *Link) ResetCounts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes.Store(0)
	clear(l.requests)
}

func (l *Link) countLocked(text string) {
	l.requests[strings.Clone(text[:min(len(text), countedBytes)])]++
}
