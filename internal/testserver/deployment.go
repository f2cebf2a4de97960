package testserver

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"
	"time"
)

// readyTimeout bounds every wait for servers. It does not cover getting an
// image or packages, which only the caller's context does.
const readyTimeout = time.Minute

// Deployment is a set of running servers.
type Deployment struct {
	// Spec is what was started, with the defaults filled in.
	Spec Spec
	// MasterName is what the sentinels call the primary; empty without them.
	MasterName string
	// TLSConfig trusts the nodes' certificate; nil without TLS.
	TLSConfig *tls.Config

	host      *host
	ports     []int
	dir       string
	nodes     []*Node // the first primaries, then their replicas
	sentinels []*Node
	stop      sync.Once
}

// Start starts a deployment and returns once it is ready, as WaitReady defines
// it. ctx bounds the start only.
func Start(ctx context.Context, spec Spec) (*Deployment, error) {
	spec, err := spec.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("testserver: %w", err)
	}
	h, ports, err := pool.take(ctx, spec.dataNodes()+spec.sentinels())
	if err != nil {
		return nil, fmt.Errorf("testserver: %w", err)
	}
	d := &Deployment{Spec: spec, host: h, ports: ports, dir: rand.Text()}
	for _, port := range ports[:spec.dataNodes()] {
		d.nodes = append(d.nodes, d.newNode(port, spec.Password, spec.Args))
	}
	for _, port := range ports[spec.dataNodes():] {
		d.sentinels = append(d.sentinels, d.newNode(port, "", []string{"--sentinel"}))
		d.MasterName = "primary"
	}
	if err := d.start(ctx); err != nil {
		d.Stop()
		return nil, fmt.Errorf("testserver: %w", err)
	}
	return d, nil
}

func (d *Deployment) newNode(port int, password string, args []string) *Node {
	return &Node{
		Addr:       address(port),
		deployment: d,
		port:       port,
		dir:        fmt.Sprintf("%s/%d", d.dir, port),
		password:   password,
		args:       args,
	}
}

func (d *Deployment) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := d.configure(d.nodes, d.dataConfig); err != nil {
		return err
	}
	if d.Spec.TLS {
		if err := d.issueCertificate(); err != nil {
			return err
		}
	}
	// Primaries go first: a replica that is refused waits a second to try again.
	for _, nodes := range [][]*Node{d.nodes[:d.Spec.primaries()], d.nodes[d.Spec.primaries():]} {
		if err := launch(ctx, nodes); err != nil {
			return err
		}
	}
	switch d.Spec.Topology {
	case Cluster:
		if err := d.formCluster(ctx); err != nil {
			return err
		}
	case Sentinel:
		if err := d.startSentinels(ctx); err != nil {
			return err
		}
	}
	return d.WaitReady(ctx)
}

func (d *Deployment) configure(nodes []*Node, config func(*Node) string) error {
	for _, n := range nodes {
		if _, err := d.host.run("mkdir -p " + n.dir); err != nil {
			return err
		}
		if err := d.host.writeFile(n.dir+"/"+configFile, config(n)); err != nil {
			return err
		}
	}
	return nil
}

// WaitReady waits until every primary's replicas confirm a write to WAIT, every
// Cluster node is in state ok and knows all the others, and every sentinel sees
// the primary, its replicas and its peers. All nodes must be running.
func (d *Deployment) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return poll(ctx, func(ctx context.Context) error {
		primaries, err := d.Primaries(ctx)
		if err != nil {
			return err
		}
		if len(primaries) != d.Spec.primaries() {
			return fmt.Errorf("%d of %d primaries are known", len(primaries), d.Spec.primaries())
		}
		for _, primary := range primaries {
			if err := d.checkReplication(ctx, primary); err != nil {
				return err
			}
		}
		switch d.Spec.Topology {
		case Cluster:
			return d.checkCluster(ctx)
		case Sentinel:
			return d.checkSentinels(ctx, primaries[0])
		default:
			return primaries[0].Do(ctx, "PING").Err()
		}
	})
}

// Stop kills the servers and deletes their data. It may be called twice.
func (d *Deployment) Stop() {
	d.stop.Do(func() {
		// These fail only when the shell has ended, which did the same work.
		for _, n := range slices.Concat(d.sentinels, d.nodes) {
			_ = n.Kill()
		}
		_, _ = d.host.run("rm -rf " + d.dir)
		pool.giveBack(d.host, d.ports)
	})
}

// Addrs returns what a client is given: the server that began as the primary,
// the Cluster's nodes, or the sentinels.
func (d *Deployment) Addrs() []string {
	seeds := d.nodes
	switch d.Spec.Topology {
	case Standalone:
		seeds = d.nodes[:1]
	case Sentinel:
		seeds = d.sentinels
	}
	addrs := make([]string, len(seeds))
	for i, n := range seeds {
		addrs[i] = n.Addr
	}
	return addrs
}

// Nodes returns the data nodes: those that began as primaries, then the rest.
func (d *Deployment) Nodes() []*Node { return slices.Clone(d.nodes) }

// Sentinels returns the sentinels, if there are any.
func (d *Deployment) Sentinels() []*Node { return slices.Clone(d.sentinels) }
