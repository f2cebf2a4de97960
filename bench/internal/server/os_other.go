//go:build !linux

package server

import (
	"os/exec"
	"time"
)

// dieWithParent does nothing: only Linux can tie a child to its parent. Fleet.Close still ends it.
func dieWithParent(*exec.Cmd) {}

// fineTimer is Go's own timer, which on macOS and the BSDs is finer than a millisecond.
type fineTimer struct{}

func newFineTimer() (fineTimer, error) { return fineTimer{}, nil }

func (fineTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (fineTimer) close() {}
