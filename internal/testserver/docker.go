package testserver

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/netip"
	"os"
	"strconv"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	tclog "github.com/testcontainers/testcontainers-go/log"
)

// docker runs servers inside containers started by testcontainers-go.
type docker struct {
	image string
}

func newDocker(ctx context.Context, f flavour) (backend, error) {
	tclog.SetDefault(log.New(io.Discard, "", 0))
	// The reaper is an image of its own, which needs a registry, and these
	// containers remove themselves.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return nil, err
	}
	provider, err := connectDocker(ctx)
	if err != nil {
		return nil, fmt.Errorf("no Docker daemon answers: %w", err)
	}
	defer func() { _ = provider.Close() }()
	image, err := findImage(ctx, provider, f)
	if err != nil {
		return nil, err
	}
	return docker{image}, nil
}

func connectDocker(ctx context.Context) (provider *testcontainers.DockerProvider, err error) {
	// testcontainers-go panics when it finds no daemon.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if provider, err = testcontainers.NewDockerProvider(); err != nil {
		return nil, err
	}
	return provider, provider.Health(ctx)
}

func (d docker) String() string { return "testcontainers-go, image " + d.image }

// Published ports arrive on the container's own interface.
func (docker) bindAddress() string { return "0.0.0.0" }

func (d docker) open(ctx context.Context, ports []int) (*shell, error) {
	provider, err := connectDocker(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = provider.Close() }()

	// Attaching before the start leaves no moment at which the container runs
	// without being tied to this process.
	var stream client.ContainerAttachResult
	attach := func(ctx context.Context, c testcontainers.Container) (err error) {
		stream, err = provider.Client().ContainerAttach(ctx, c.GetContainerID(),
			client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true})
		return err
	}
	request := d.request(ports)
	request.LifecycleHooks = []testcontainers.ContainerLifecycleHooks{{PostCreates: []testcontainers.ContainerHook{attach}}}
	c, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request, Started: true})
	if err != nil {
		if stream.Conn != nil {
			stream.Close()
		}
		_ = testcontainers.TerminateContainer(c)
		return nil, fmt.Errorf("start a container of %s: %w", d.image, err)
	}

	out, demultiplexed := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(demultiplexed, io.Discard, stream.Reader)
		_ = demultiplexed.CloseWithError(err)
	}()
	return newShell(stream.Conn, out, func() {
		_ = stream.CloseWrite()
		_, _ = io.Copy(io.Discard, out)
		stream.Close()
	})
}

// request describes a shell that ends with its input. Each port is published
// under its own number, so an address that a node announces holds on both sides.
func (d docker) request(ports []int) testcontainers.ContainerRequest {
	var exposed []string
	bindings := network.PortMap{}
	for _, port := range ports {
		number := strconv.Itoa(port)
		exposed = append(exposed, number+"/tcp")
		bindings[network.MustParsePort(number+"/tcp")] = []network.PortBinding{{HostIP: netip.MustParseAddr(loopback), HostPort: number}}
	}
	return testcontainers.ContainerRequest{
		Image:        d.image,
		Entrypoint:   []string{"/bin/sh", "-s"},
		ExposedPorts: exposed,
		ConfigModifier: func(c *container.Config) {
			c.OpenStdin, c.StdinOnce, c.AttachStdin = true, true, true
		},
		HostConfigModifier: func(c *container.HostConfig) {
			c.AutoRemove = true
			c.PortBindings = bindings
			c.Tmpfs = map[string]string{"/tmp": ""}
			c.LogConfig = container.LogConfig{Type: "none"}
		},
	}
}
