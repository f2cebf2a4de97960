// Package server starts the Redis processes that the benchmarks run against, on loopback only.
package server

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// Topology names a deployment of Redis.
type Topology int

const (
	// Standalone is one server.
	Standalone Topology = iota
	// Cluster is three primaries.
	Cluster
	// CrossZone is the standalone server, with CrossZoneDelay added to each round trip.
	CrossZone
	// Distant is the standalone server, with DistantDelay added to each round trip.
	Distant
)

const (
	// CrossZoneDelay is about the round-trip time between two zones of a region.
	CrossZoneDelay = time.Millisecond
	// DistantDelay dwarfs all other costs, so a call's duration tells how many round trips it made.
	DistantDelay = 30 * time.Millisecond
)

// Fleet starts each deployment when it is first asked for, and stops them all in Close.
type Fleet struct {
	binary  string
	dir     string
	started map[Topology]*Server
	stops   []func()
}

// NewFleet finds redis-server and makes a scratch directory for it.
func NewFleet() (*Fleet, error) {
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, fmt.Errorf("install Redis 7.0.5 or later (apt-get install redis-server, or brew install redis): %w", err)
	}
	dir, err := os.MkdirTemp("", "redislua-bench-")
	if err != nil {
		return nil, fmt.Errorf("make a directory for the servers: %w", err)
	}
	return &Fleet{binary: binary, dir: dir, started: map[Topology]*Server{}}, nil
}

// Server returns the deployment of the given topology, ready for commands.
func (f *Fleet) Server(ctx context.Context, t Topology) (*Server, error) {
	if s, ok := f.started[t]; ok {
		return s, nil
	}
	var s *Server
	var err error
	switch t {
	case Standalone:
		s, err = f.startStandalone(ctx)
	case Cluster:
		s, err = f.startCluster(ctx)
	case CrossZone:
		s, err = f.startDelayed(ctx, CrossZoneDelay)
	case Distant:
		s, err = f.startDelayed(ctx, DistantDelay)
	}
	if err != nil {
		return nil, err
	}
	f.started[t] = s
	return s, nil
}

// Close ends every process that the Fleet started and removes their files.
func (f *Fleet) Close() error {
	for _, stop := range slices.Backward(f.stops) {
		stop()
	}
	return os.RemoveAll(f.dir)
}

// spawn starts a process that lives until Close.
func (f *Fleet) spawn(cmd *exec.Cmd) error {
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	f.stops = append(f.stops, func() {
		// Both report only that the process has been killed or had already gone.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return nil
}
