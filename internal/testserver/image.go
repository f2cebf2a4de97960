package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// registryPatience bounds the question of whether a registry can be reached.
const registryPatience = 5 * time.Second

// findImage returns an image of f that the daemon has, pulling or building one
// if it must.
func findImage(ctx context.Context, p *testcontainers.DockerProvider, f flavour) (string, error) {
	_, unlock, err := lockCacheEntry(ctx, f.name+"-image")
	if err != nil {
		return "", err
	}
	defer unlock()

	built := "redislua-debian:" + debianBuild(f)
	for _, image := range []string{f.image, built} {
		if _, err := p.Client().ImageInspect(ctx, image); err == nil {
			return image, nil
		}
	}
	pullErr := pullImage(ctx, p, f.image)
	if pullErr == nil {
		return f.image, nil
	}
	if !onDebian() {
		return "", fmt.Errorf("pull %s: %w", f.image, pullErr)
	}
	announce("cannot pull %s; building %s", f.image, built)
	if err := importDebian(ctx, p.Client(), f, built); err != nil {
		return "", fmt.Errorf("build %s: %w", built, err)
	}
	return built, nil
}

// pullImage asks for the manifest first, because a pull retries for minutes.
func pullImage(ctx context.Context, p *testcontainers.DockerProvider, image string) error {
	probe, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	if _, err := p.Client().DistributionInspect(probe, image, client.DistributionInspectOptions{}); err != nil {
		return err
	}
	return p.PullImage(ctx, image)
}

func importDebian(ctx context.Context, daemon client.APIClient, f flavour, image string) error {
	root, err := unpackDebian(ctx, f)
	if err != nil {
		return err
	}
	tar := exec.CommandContext(ctx, "tar", "--owner=0", "--group=0", "-C", root, "-c", ".")
	archive, err := tar.StdoutPipe()
	if err != nil {
		return err
	}
	if err := tar.Start(); err != nil {
		return err
	}
	progress, err := daemon.ImageImport(ctx, client.ImageImportSource{Source: archive, SourceName: "-"}, image, client.ImageImportOptions{})
	if err != nil {
		_ = archive.Close()
		return errors.Join(err, tar.Wait())
	}
	// The daemon reports a failure only in the progress messages.
	messages, err := io.ReadAll(progress)
	if err := errors.Join(err, progress.Close(), tar.Wait()); err != nil {
		return err
	}
	if _, err := daemon.ImageInspect(ctx, image); err != nil {
		return fmt.Errorf("%w\n%s", err, messages)
	}
	return nil
}
