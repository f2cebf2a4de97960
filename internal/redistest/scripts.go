package redistest

import (
	"context"
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/internal/wire"
)

// EditSource makes a Driver send a built-in script with one passage replaced.
// It panics if the script lacks the passage.
func EditSource(script, passage, replacement string) Option {
	before, after, found := strings.Cut(redislua.Builtin(script).Source(), passage)
	if !found {
		panic(fmt.Sprintf("redistest: %s.lua lacks %q", script, passage))
	}
	edited := spellings(before + replacement + after)
	return editCalls(script, func(args []string) { args[1] = edited[args[0]] })
}

// EditArg makes a Driver call a built-in script with value as its ARGV[n].
func EditArg(script string, n int, value string) Option {
	return editCalls(script, func(args []string) {
		keys, _ := strconv.Atoi(args[2]) // the Runner wrote it
		args[2+keys+n] = value
	})
}

// A scriptEdit changes the commands that call one script.
type scriptEdit struct {
	spellings map[string]string
	apply     func(args []string)
}

func editCalls(script string, apply func(args []string)) Option {
	edit := scriptEdit{spellings(redislua.Builtin(script).Source()), apply}
	return func(s *settings) { s.edits = append(s.edits, edit) }
}

// spellings returns how each command names the script.
func spellings(source string) map[string]string {
	return map[string]string{"EVAL": source, "EVALSHA": fmt.Sprintf("%x", sha1.Sum([]byte(source)))}
}

type editingDriver struct {
	redislua.Driver
	scriptEdit
}

func (d editingDriver) Send(ctx context.Context, addr string, commands []wire.Command) {
	for _, c := range commands {
		if script, ok := d.spellings[c.Args[0]]; ok && c.Args[1] == script {
			d.apply(c.Args)
		}
	}
	d.Driver.Send(ctx, addr, commands)
}
