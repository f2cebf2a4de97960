package engine

import (
	"crypto/fips140"
	"crypto/sha1"
	"encoding/hex"
)

// Script is a Lua script. It is embedded in redislua.Script, so it exports no field.
type Script struct {
	name, source, digest string
	traits               Traits
}

func (s *Script) open() *Script { return s }

// ScriptOf returns the Script that s embeds.
func ScriptOf(s interface{ open() *Script }) *Script { return s.open() }

// Traits say how a script may be sent.
type Traits struct {
	// Idempotent allows the script to be sent again after a lost reply.
	Idempotent bool
	// Merge is the most calls that may share one invocation, or 0. Such a script
	// takes one key per call, then Shared once and each call's Args, and gives
	// the same number of reply elements for each key.
	Merge int
}

// NewScript returns a script.
func NewScript(name, source string, traits Traits) Script {
	s := Script{name: name, source: source, traits: traits}
	// SHA-1 is Redis's name for a script, and protects nothing.
	fips140.WithoutEnforcement(func() {
		sum := sha1.Sum([]byte(source))
		s.digest = hex.EncodeToString(sum[:])
	})
	return s
}

// Name is for error messages.
func (s *Script) Name() string { return s.name }

// Source is the script's text.
func (s *Script) Source() string { return s.source }
