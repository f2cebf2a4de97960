package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
)

const backendEnv = "REDISLUA_BACKEND"

// backend is somewhere servers can run.
type backend interface {
	fmt.Stringer
	// open starts a shell that has the flavour's programs on its PATH. Each of
	// the ports is 127.0.0.1:port both to its children and to this process.
	open(ctx context.Context, ports []int) (*shell, error)
	// bindAddress is where a server must listen for that to hold.
	bindAddress() string
}

func chooseBackend(ctx context.Context, f flavour) (backend, error) {
	switch forced := os.Getenv(backendEnv); forced {
	case "docker":
		return newDocker(ctx, f)
	case "local":
		return newLocal(ctx, f)
	case "":
		b, dockerErr := newDocker(ctx, f)
		if dockerErr == nil {
			return b, nil
		}
		b, localErr := newLocal(ctx, f)
		if localErr != nil {
			return nil, errors.Join(localErr, dockerErr)
		}
		return b, nil
	default:
		return nil, fmt.Errorf("%s=%q: want docker or local", backendEnv, forced)
	}
}

func announce(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "testserver: "+format+"\n", args...)
}
