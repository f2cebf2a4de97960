package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestScriptsHoldTheCurrentHelpers(t *testing.T) {
	paths, err := filepath.Glob("../../lua/*.lua")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		script, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if expanded, err := expand(string(script)); err != nil || expanded != string(script) {
			t.Errorf("%s is stale; run go generate (%v)", filepath.Base(path), err)
		}
	}
}
