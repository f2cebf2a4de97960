package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"
)

// The delay proxy is a second copy of this program. Inside the benchmark's own process it would wait
// for the scheduler behind the callers, and its allocations would be counted as theirs.
const (
	proxyTargetEnv = "REDISLUA_BENCH_PROXY_TARGET"
	proxyDelayEnv  = "REDISLUA_BENCH_PROXY_DELAY"
	proxyListenFD  = 3 // the first of exec.Cmd.ExtraFiles

	chunkBytes     = 64 << 10
	chunksInFlight = 1024
)

func (f *Fleet) startDelayed(ctx context.Context, delay time.Duration) (*Server, error) {
	target, err := f.Server(ctx, Standalone)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return nil, fmt.Errorf("hand the proxy its socket: %w", err)
	}
	defer socket.Close()

	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), proxyTargetEnv+"="+target.Addrs[0], proxyDelayEnv+"="+delay.String())
	cmd.ExtraFiles = []*os.File{socket}
	cmd.Stderr = os.Stderr
	if err := f.spawn(cmd); err != nil {
		return nil, err
	}
	return &Server{Addrs: []string{listener.Addr().String()}, nodes: target.nodes}, nil
}

// IsProxy reports whether a Fleet started this process as its delay proxy. If so, main must call ServeProxy.
func IsProxy() bool { return os.Getenv(proxyTargetEnv) != "" }

// ServeProxy relays connections until the Fleet ends the process.
func ServeProxy(ctx context.Context) error {
	delay, err := time.ParseDuration(os.Getenv(proxyDelayEnv))
	if err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	listener, err := net.FileListener(os.NewFile(proxyListenFD, "listener"))
	if err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return fmt.Errorf("proxy: %w", err)
		}
		go func() {
			if err := relay(ctx, client, os.Getenv(proxyTargetEnv), delay); err != nil {
				fmt.Fprintln(os.Stderr, "proxy:", err)
			}
		}()
	}
}

// chunk is what one read from the server returned.
type chunk struct {
	data []byte
	due  time.Time
}

// relay forwards requests at once and each reply after the delay. It keeps reading while earlier
// replies wait, so any number can be in flight, as on a long wire.
func relay(ctx context.Context, client net.Conn, target string, delay time.Duration) error {
	defer client.Close()
	upstream, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return err
	}
	defer upstream.Close()
	timer, err := newFineTimer()
	if err != nil {
		return err
	}
	defer timer.close()

	// An error on either connection means that a side hung up, which ends both goroutines.
	chunks := make(chan chunk, chunksInFlight)
	var pumps sync.WaitGroup
	pumps.Go(func() {
		_, _ = io.Copy(upstream, client)
		_ = upstream.Close()
	})
	pumps.Go(func() {
		defer close(chunks)
		buf := make([]byte, chunkBytes)
		for {
			n, err := upstream.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{data: bytes.Clone(buf[:n]), due: time.Now().Add(delay)}
		}
	})
	for c := range chunks {
		if wait := time.Until(c.due); wait > 0 && err == nil {
			err = timer.sleep(wait)
		}
		if _, writeErr := client.Write(c.data); writeErr != nil || err != nil {
			_ = upstream.Close()
		}
	}
	_ = client.Close()
	pumps.Wait()
	return err
}
