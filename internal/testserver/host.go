package testserver

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
)

// portsPerHost is a compromise: Docker starts a forwarder for each port, and a
// process that needs more at once pays for another container.
const portsPerHost = 12

// host is a shell, and the ports on which its servers can be reached.
type host struct {
	*shell
	flavour flavour
	bind    string
	claim   net.Listener
	free    []int // longest unused first; guarded by pool.mu
}

// hostPool holds the hosts of this process, which deployments share.
type hostPool struct {
	mu      sync.Mutex
	flavour flavour
	backend backend // nil until the first use
	hosts   []*host
}

var pool hostPool

// Shutdown ends every server of this process and the containers they ran in.
// They end with the process anyway; call it to leave no goroutine behind.
func Shutdown() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for _, h := range pool.hosts {
		h.close()
		_ = h.claim.Close()
	}
	pool.hosts = nil
}

// take returns n ports of one host.
func (p *hostPool) take(ctx context.Context, n int) (*host, []int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.hosts, func(h *host) bool { return len(h.free) >= n })
	if i < 0 {
		i = len(p.hosts)
		if err := p.grow(ctx, max(n, portsPerHost)); err != nil {
			return nil, nil, err
		}
	}
	h := p.hosts[i]
	ports := slices.Clone(h.free[:n])
	h.free = h.free[n:]
	return h, ports, nil
}

func (p *hostPool) giveBack(h *host, ports []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.free = append(h.free, ports...)
}

func (p *hostPool) grow(ctx context.Context, n int) (err error) {
	first := p.backend == nil
	if first {
		if p.flavour, err = chosenFlavour(); err != nil {
			return err
		}
		if p.backend, err = chooseBackend(ctx, p.flavour); err != nil {
			return err
		}
	}
	ports, claim, err := reservePorts(n)
	if err != nil {
		return err
	}
	sh, err := p.backend.open(ctx, ports)
	if err != nil {
		_ = claim.Close()
		return err
	}
	p.hosts = append(p.hosts, &host{shell: sh, flavour: p.flavour, bind: p.backend.bindAddress(), claim: claim, free: ports})
	if first {
		banner, err := sh.run(quote(p.flavour.server(), "--version"))
		if err != nil {
			return fmt.Errorf("run %s: %w", p.flavour.server(), err)
		}
		announce("using %s %s (%s)", p.flavour.server(), versionIn(banner), p.backend)
	}
	return nil
}
