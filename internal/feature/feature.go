// Package feature is the way from the root package's opaque types to what the features need of them.
package feature

import (
	"errors"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/core"
	"github.com/redislua/redislua/internal/engine"
)

// Core returns the inside of a Runner.
func Core(r *redislua.Runner) (*core.Core, error) {
	if r == nil || core.Of(r) == nil {
		return nil, errors.New("redislua: the Runner is nil or zero; get one from redislua.New")
	}
	return core.Of(r), nil
}

// Script returns a built-in script.
func Script(name string) *engine.Script { return engine.ScriptOf(redislua.Builtin(name)) }
