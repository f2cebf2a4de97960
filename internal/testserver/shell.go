package testserver

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed" // for shell.sh
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

//go:embed shell.sh
var shellPrelude string

// shell is a running sh, the parent of some servers. It runs one script at a
// time, in its scratch directory.
type shell struct {
	close func() // ends its input, and waits for it to exit

	mu     sync.Mutex
	in     io.Writer
	out    *bufio.Reader
	marker string // begins the line that follows each script's output
}

func newShell(in io.Writer, out io.Reader, closeShell func()) (*shell, error) {
	s := &shell{close: closeShell, in: in, out: bufio.NewReader(out), marker: rand.Text()}
	if _, err := s.run(shellPrelude); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// run returns the output of a script that does not block.
func (s *shell) run(script string) (string, error) {
	if strings.ContainsRune(script, 0) {
		return "", errors.New("a shell cannot be given a NUL byte")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := fmt.Fprintf(s.in, "{ %s\n} </dev/null 2>&1; printf '\\n%s%%d\\n' $?\n", script, s.marker); err != nil {
		return "", fmt.Errorf("the servers' shell has ended: %w", err)
	}
	var lines strings.Builder
	for {
		line, err := s.out.ReadString('\n')
		if err != nil {
			return "", fmt.Errorf("the servers' shell has ended: %w\n%s", err, lines.String())
		}
		status, last := strings.CutPrefix(line, s.marker)
		if !last {
			lines.WriteString(line)
			continue
		}
		output := strings.TrimRight(lines.String(), "\n")
		if status != "0\n" {
			return output, fmt.Errorf("exit status %s: %s", strings.TrimSpace(status), output)
		}
		return output, nil
	}
}

// runProgram returns the output of a program that may block, leaving the shell
// free meanwhile. Its files go in dir.
func (s *shell) runProgram(ctx context.Context, dir string, argv []string) (string, error) {
	job := dir + "/" + rand.Text()
	if _, err := s.run(fmt.Sprintf("{ %s; echo $? >%s.status; } >%[2]s.out 2>&1 &", quote(argv...), job)); err != nil {
		return "", err
	}
	err := poll(ctx, func(context.Context) error {
		_, err := s.run("test -s " + job + ".status")
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s did not finish: %w", argv[0], context.Cause(ctx))
	}
	return s.run(fmt.Sprintf(`read -r status <%s.status; cat %[1]s.out; rm %[1]s.*; (exit "$status")`, job))
}

func (s *shell) writeFile(path, content string) error {
	_, err := s.run("printf %s " + quote(content) + " >" + quote(path))
	return err
}

// quote makes each word one word to a shell, whatever it contains.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
