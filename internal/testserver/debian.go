package testserver

import (
	"context"
	"crypto/sha256"
	_ "embed" // for debian.sh
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

//go:embed debian.sh
var debianScript string

func onDebian() bool {
	_, err := os.Stat("/usr/share/keyrings/debian-archive-keyring.gpg")
	return err == nil
}

// debianBuild names what debian.sh makes of f. It changes with the script, so
// that the work of an older one is not reused.
func debianBuild(f flavour) string {
	sum := sha256.Sum256([]byte(debianScript))
	return fmt.Sprintf("%s-%x", f.name, sum[:4])
}

// unpackDebian returns a directory that holds f's Debian packages, fetching
// them the first time.
func unpackDebian(ctx context.Context, f flavour) (string, error) {
	root, unlock, err := lockCacheEntry(ctx, debianBuild(f))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(root); err == nil {
		return root, nil
	}
	announce("fetching %s from Debian %s, once", f.server(), f.suite)
	out, err := exec.CommandContext(ctx, "sh", "-c", debianScript, "debian.sh", f.suite, f.product, root).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("fetch %s from Debian %s: %w\n%s", f.server(), f.suite, err, out)
	}
	return root, nil
}

// lockCacheEntry returns the path of name in the user's cache directory, and
// keeps other processes from it until unlock is called.
func lockCacheEntry(ctx context.Context, name string) (path string, unlock func(), err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	path = filepath.Join(cache, "redislua", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return path, func() { _ = lock.Unlock() }, nil
}
