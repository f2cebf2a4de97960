package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// local runs servers as processes of this machine.
type local struct {
	dir string // holds the programs
}

func newLocal(ctx context.Context, f flavour) (backend, error) {
	if dir, ok := installed(ctx, f); ok {
		return local{dir}, nil
	}
	if !onDebian() {
		return nil, fmt.Errorf("found no server for %s: install %s", f.name, f.server())
	}
	root, err := unpackDebian(ctx, f)
	if err != nil {
		return nil, fmt.Errorf("found no server for %s: install %s: %w", f.name, f.server(), err)
	}
	return local{filepath.Join(root, "wrappers")}, nil
}

// installed looks for f on PATH. Any version will do unless one was asked for.
func installed(ctx context.Context, f flavour) (dir string, ok bool) {
	path, err := exec.LookPath(f.server())
	if err != nil {
		return "", false
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", false
	}
	return filepath.Dir(path), os.Getenv(flavourEnv) == "" || strings.HasPrefix(versionIn(string(out)), f.version)
}

func (l local) String() string    { return "local processes from " + l.dir }
func (local) bindAddress() string { return loopback }

func (l local) open(context.Context, []int) (*shell, error) {
	cmd := exec.Command("sh")
	cmd.Env = append(os.Environ(), "PATH="+l.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return newShell(in, out, func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
}
