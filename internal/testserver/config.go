package testserver

import (
	"fmt"
	"strings"
)

// failureDetectionMillis is how long a primary with replicas may stay silent
// before it is replaced.
func (s Spec) failureDetectionMillis() int {
	if s.Steady {
		return 30_000
	}
	return 1500
}

// config is the text of a configuration file. Settings go in a file rather than
// in arguments so that a restart keeps what Sentinel has rewritten.
type config struct{ strings.Builder }

func (c *config) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (d *Deployment) listenConfig(n *Node) *config {
	c := new(config)
	c.add("bind %s", d.host.bind)
	c.add("protected-mode no")
	if !d.Spec.TLS {
		c.add("port %d", n.port)
		return c
	}
	c.add("port 0")
	c.add("tls-port %d", n.port)
	c.add("tls-cert-file ../%s", certificateFile)
	c.add("tls-key-file ../%s", keyFile)
	c.add("tls-ca-cert-file ../%s", certificateFile)
	c.add("tls-auth-clients no")
	c.add("tls-replication yes")
	c.add("tls-cluster yes")
	return c
}

func (d *Deployment) dataConfig(n *Node) string {
	c := d.listenConfig(n)
	c.add(`save ""`)
	c.add("replica-announce-ip %s", loopback)
	// A synchronisation through a file starts at once. The file must not stay,
	// or a restart would load it.
	c.add("repl-diskless-sync no")
	c.add("rdb-del-sync-files yes")
	if d.Spec.Password != "" {
		c.add("requirepass %q", d.Spec.Password)
		c.add("masterauth %q", d.Spec.Password)
	}
	switch {
	case d.Spec.Topology == Cluster:
		c.add("cluster-enabled yes")
		c.add("cluster-announce-ip %s", loopback)
		c.add("cluster-require-full-coverage no")
		if d.Spec.Replicas > 0 {
			c.add("cluster-node-timeout %d", d.Spec.failureDetectionMillis())
			c.add("cluster-replica-validity-factor 0")
			c.add("cluster-allow-replica-migration no")
		}
	case n != d.nodes[0]:
		c.add("replicaof %s %d", loopback, d.nodes[0].port)
	}
	return c.String()
}

// sentinelConfig names the other sentinels, which saves waiting for their
// greetings.
func (d *Deployment) sentinelConfig(n *Node) string {
	id := func(n *Node) string { return fmt.Sprintf("%040d", n.port) }
	c := d.listenConfig(n)
	c.add("sentinel myid %s", id(n))
	c.add("sentinel announce-ip %s", loopback)
	c.add("sentinel monitor %s %s %d %d", d.MasterName, loopback, d.nodes[0].port, sentinelCount/2+1)
	c.add("sentinel down-after-milliseconds %s %d", d.MasterName, d.Spec.failureDetectionMillis())
	c.add("sentinel failover-timeout %s %d", d.MasterName, 2*d.Spec.failureDetectionMillis())
	if d.Spec.Password != "" {
		c.add("sentinel auth-pass %s %q", d.MasterName, d.Spec.Password)
	}
	for _, peer := range d.sentinels {
		if peer != n {
			c.add("sentinel known-sentinel %s %s %d %s", d.MasterName, loopback, peer.port, id(peer))
		}
	}
	return c.String()
}
