package testserver

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports are taken in blocks from a range that, with the Cluster bus ports
// above it, lies below the ports that systems give to outgoing connections.
const (
	firstPort = 12000
	blockSize = 32
	blocks    = 300
	busOffset = 10000
)

// reservePorts finds n free ports, n being less than blockSize. The listener
// sits on the first port of their block, which tells other processes that the
// block is taken even while its servers are down.
func reservePorts(n int) (ports []int, claim net.Listener, err error) {
	for _, block := range rand.Perm(blocks) {
		base := firstPort + block*blockSize
		claim, err := net.Listen("tcp", address(base))
		if err != nil {
			continue
		}
		ports = ports[:0]
		for port := base + 1; port < base+blockSize; port++ {
			if isFree(port) && isFree(port+busOffset) {
				ports = append(ports, port)
			}
			if len(ports) == n {
				return ports, claim, nil
			}
		}
		_ = claim.Close()
	}
	return nil, nil, errors.New("found no free block of loopback ports")
}

func isFree(port int) bool {
	l, err := net.Listen("tcp", address(port))
	return err == nil && l.Close() == nil
}

func checkListens(ctx context.Context, addr string, config *tls.Config) error {
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
