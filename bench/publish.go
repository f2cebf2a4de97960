package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/redislua/redislua/bench/internal/report"
)

const (
	docsDir   = "../docs"
	pagePath  = docsDir + "/performance.md"
	chartPath = docsDir + "/performance.svg"
)

// checkPublishable finds out before a long run, rather than after it, that the results have nowhere to go.
func checkPublishable() error {
	if _, err := os.Stat("../bench/go.mod"); err != nil {
		return fmt.Errorf("a full run writes to %s, so start it in the bench directory: %w", docsDir, err)
	}
	_, err := pageWith("")
	return err
}

func pageWith(results string) (string, error) {
	old, err := os.ReadFile(pagePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	page, err := report.Splice(string(old), results)
	if err != nil {
		return "", fmt.Errorf("%s: %w", pagePath, err)
	}
	return page, nil
}

func publish(results, chart string) error {
	page, err := pageWith(results)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(docsDir, 0o755); err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(pagePath, []byte(page), 0o644), os.WriteFile(chartPath, []byte(chart), 0o644)); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "wrote", pagePath, "and", chartPath)
	return nil
}
