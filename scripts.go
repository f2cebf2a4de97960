package redislua

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/redislua/redislua/internal/engine"
)

// Script is a Lua script. Make each once, and share it among Runners and goroutines.
type Script struct {
	script
	err error // why it cannot be run
}

type (
	script = engine.Script
	traits = engine.Traits
)

// ScriptOption changes how a script may be sent.
type ScriptOption func(*traits)

// Idempotent declares that running the script twice does no harm, so that it is
// sent again when its reply is lost.
func Idempotent() ScriptOption { return func(t *traits) { t.Idempotent = true } }

// NewScript returns a script. The name appears in errors. Pass data as keys and
// arguments, never in the source.
func NewScript(name, source string, opts ...ScriptOption) *Script {
	var t traits
	var err error
	for _, opt := range opts {
		if opt == nil {
			err = fmt.Errorf("script %q: a ScriptOption is nil", name)
			break
		}
		opt(&t)
	}
	return &Script{engine.NewScript(name, source, t), err}
}

func (s *Script) validate() error {
	if s == nil {
		return errors.New("redislua: the Script is nil")
	}
	return s.err
}

// Name returns the script's name.
func (s *Script) Name() string { return s.script.Name() }

// Source returns the Lua that the server runs.
func (s *Script) Source() string { return s.script.Source() }

// Builtin returns the script in lua/<name>.lua, or nil if there is none.
// Each file's header gives its keys, arguments and replies.
func Builtin(name string) *Script { return builtins[name] }

// builtins is the catalogue. The number is how many concurrent calls may share
// one invocation, chosen to keep it near a millisecond.
var builtins = catalogue(map[string]int{
	"get_or_lock": 128,
	"fill":        128,
	"abandon":     128,
	"renew_lease": 128,
	"set":         128,
	"invalidate":  128,
	"begin_write": 128,
	"slide":       128,

	"acquire":   64,
	"unlock":    64,
	"renew":     64,
	"downgrade": 0,
	"inspect":   0,

	"bloom_check":          256,
	"bloom_add":            128,
	"bloom_add_both":       0,
	"bloom_reserve":        128,
	"bloom_stats":          0,
	"bloom_build_begin":    0,
	"bloom_build_reserved": 0,
	"bloom_build_put":      0,
	"bloom_build_renew":    0,
	"bloom_build_end":      0,
	"bloom_drop":           0,
})

func catalogue(merges map[string]int) map[string]*Script {
	scripts := make(map[string]*Script, len(merges))
	for name, merge := range merges {
		source, err := fs.ReadFile(Lua(), name+".lua")
		if err != nil {
			panic(err) // the catalogue and the embedded files are compiled together
		}
		scripts[name] = &Script{script: engine.NewScript(name, string(source), traits{Idempotent: true, Merge: merge})}
	}
	return scripts
}
