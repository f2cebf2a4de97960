package server

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is a running deployment.
type Server struct {
	// Addrs is where contenders connect.
	Addrs []string
	// Cluster tells whether Addrs are the nodes of a Redis Cluster.
	Cluster bool

	nodes []*redis.Client // direct connections, never through a proxy
}

// Usage is what a deployment has consumed, summed over its nodes.
type Usage struct {
	CPU      time.Duration // user and system time since the start
	Commands int64         // since the start, including those that scripts called
	Memory   int64         // bytes in use now
}

// Usage reads the deployment's counters.
func (s *Server) Usage(ctx context.Context) (Usage, error) {
	var user, system, commands, memory float64
	fields := []struct {
		section, name string
		sum           *float64
	}{
		{"CPU", "used_cpu_user", &user},
		{"CPU", "used_cpu_sys", &system},
		{"Stats", "total_commands_processed", &commands},
		{"Memory", "used_memory", &memory},
	}
	for _, node := range s.nodes {
		info := node.InfoMap(ctx, "cpu", "stats", "memory")
		if err := info.Err(); err != nil {
			return Usage{}, fmt.Errorf("read INFO: %w", err)
		}
		for _, field := range fields {
			value, err := strconv.ParseFloat(info.Item(field.section, field.name), 64)
			if err != nil {
				return Usage{}, fmt.Errorf("read %s: %w", field.name, err)
			}
			*field.sum += value
		}
	}
	cpu := time.Duration((user + system) * float64(time.Second))
	return Usage{CPU: cpu, Commands: int64(commands), Memory: int64(memory)}, nil
}

// Version returns the version that the server reports.
func (s *Server) Version(ctx context.Context) (string, error) {
	info := s.nodes[0].InfoMap(ctx, "server")
	if err := info.Err(); err != nil {
		return "", fmt.Errorf("read the server's version: %w", err)
	}
	return info.Item("Server", "redis_version"), nil
}

// Flush deletes every key. Loaded scripts stay.
func (s *Server) Flush(ctx context.Context) error {
	for _, node := range s.nodes {
		if err := node.FlushAll(ctx).Err(); err != nil {
			return fmt.Errorf("flush the server: %w", err)
		}
	}
	return nil
}
