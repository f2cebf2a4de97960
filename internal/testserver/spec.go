package testserver

import "fmt"

// Topology is the way the servers of a deployment are arranged.
type Topology int

// The topologies.
const (
	Standalone Topology = iota // one primary
	Sentinel                   // one primary, watched by three sentinels
	Cluster                    // three primaries
)

const (
	sentinelCount    = 3
	clusterPrimaries = 3
)

// Spec describes a deployment. The zero value is one server that keeps nothing
// on disk.
type Spec struct {
	Topology Topology
	// Replicas is the number of replicas of each primary. Sentinel implies at
	// least 1.
	Replicas int
	// Args are extra arguments for every data node, such as "--appendonly",
	// "yes". They override this package's settings.
	Args []string
	// Password is the default user's password on the data nodes. Sentinels
	// ask for none.
	Password string
	// TLS makes every node, sentinels included, speak TLS only.
	TLS bool
	// Steady keeps Sentinel and Cluster from taking a busy machine's pause for a
	// dead primary. Set it unless the test waits for them to replace one.
	Steady bool
}

// withDefaults validates s, and fills in what its topology implies.
func (s Spec) withDefaults() (Spec, error) {
	if s.Topology < Standalone || s.Topology > Cluster {
		return s, fmt.Errorf("invalid Spec.Topology %d", s.Topology)
	}
	if s.Replicas < 0 || s.dataNodes()+s.sentinels() >= blockSize {
		return s, fmt.Errorf("invalid Spec.Replicas %d: want at least 0, and fewer than %d servers in all", s.Replicas, blockSize)
	}
	if s.Topology == Sentinel {
		s.Replicas = max(s.Replicas, 1)
	}
	return s, nil
}

func (s Spec) primaries() int {
	if s.Topology == Cluster {
		return clusterPrimaries
	}
	return 1
}

func (s Spec) dataNodes() int { return s.primaries() * (1 + s.Replicas) }

func (s Spec) sentinels() int {
	if s.Topology == Sentinel {
		return sentinelCount
	}
	return 0
}
