package server

import (
	"context"
	"fmt"
	"strings"
)

const (
	clusterNodes = 3
	clusterSlots = 16384
)

func (f *Fleet) startCluster(ctx context.Context) (*Server, error) {
	ports, err := freePorts(ctx, 2*clusterNodes)
	if err != nil {
		return nil, err
	}
	ports, busPorts := ports[:clusterNodes], ports[clusterNodes:]
	s := &Server{Cluster: true}
	for i, port := range ports {
		node, err := f.startNode(ctx, port,
			"--cluster-enabled", "yes", "--cluster-port", busPorts[i], "--cluster-config-file", port+".conf")
		if err != nil {
			return nil, err
		}
		first, last := i*clusterSlots/clusterNodes, (i+1)*clusterSlots/clusterNodes-1
		if err := node.ClusterAddSlotsRange(ctx, first, last).Err(); err != nil {
			return nil, fmt.Errorf("assign slots: %w", err)
		}
		for j := range i {
			if err := node.Do(ctx, "CLUSTER", "MEET", loopback, ports[j], busPorts[j]).Err(); err != nil {
				return nil, fmt.Errorf("join the cluster: %w", err)
			}
		}
		s.Addrs = append(s.Addrs, node.Options().Addr)
		s.nodes = append(s.nodes, node)
	}
	return s, await(ctx, func() error { return s.clusterReady(ctx) })
}

func (s *Server) clusterReady(ctx context.Context) error {
	for _, node := range s.nodes {
		info, err := node.ClusterInfo(ctx).Result()
		if err != nil {
			return fmt.Errorf("read the cluster's state: %w", err)
		}
		if !strings.Contains(info, "cluster_state:ok") {
			return fmt.Errorf("the cluster has not formed on %s", node.Options().Addr)
		}
	}
	return nil
}
