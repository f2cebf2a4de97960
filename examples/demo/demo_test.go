package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/internal/testserver"
)

const asDemo = "REDISLUA_DEMO_TEST"

// The test binary doubles as the demo and its workers, which saves building them.
func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	redistest.Main(m)
}

// runDemo interrupts the demo at the first line that contains interruptAt,
// unless that is empty. It fails the test if the demo leaves a file behind.
func runDemo(t *testing.T, redisURL, interruptAt string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	temp := t.TempDir()
	cmd := exec.CommandContext(ctx, os.Args[0], "-quick")
	cmd.Env = append(os.Environ(), asDemo+"=1", "REDIS_URL="+redisURL, "TMPDIR="+temp)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	var output strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		fmt.Fprintln(&output, lines.Text())
		if interruptAt != "" && strings.Contains(lines.Text(), interruptAt) {
			check(t, cmd.Process.Signal(os.Interrupt))
		}
	}
	err = cmd.Wait()
	if left, err := os.ReadDir(temp); err != nil || slices.ContainsFunc(left, isDemoFile) {
		t.Errorf("files are left: %v, %v", left, err)
	}
	return output.String(), err
}

func isDemoFile(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), "redislua-demo-") }

func expectFullRun(t *testing.T, redisURL string) {
	t.Helper()
	output, err := runDemo(t, redisURL, "")
	sold := fmt.Sprintf("sold %d, oversold 0, left 0", quick.items)
	if err != nil || !strings.Contains(output, sold) || strings.Count(output, "  redislua ") != len(scenarios(quick)) {
		t.Errorf("the demo ended with %v:\n%s", err, output)
	}
}

// borrowedServer returns a server's URL, and checks at the end of the test that it is as it was.
func borrowedServer(t *testing.T) string {
	t.Helper()
	const foreign = "redislua-demo-of-someone-else:plain:1"
	server, err := testserver.Start(t.Context(), testserver.Spec{})
	check(t, err)
	t.Cleanup(server.Stop)
	client := server.Nodes()[0].Client()
	check(t, client.Set(t.Context(), foreign, "kept", 0).Err())
	t.Cleanup(func() {
		defer client.Close()
		ctx := context.Background()
		if keys, err := client.Keys(ctx, "*").Result(); !slices.Equal(keys, []string{foreign}) {
			t.Errorf("the server has the keys %q, %v", keys, err)
		}
		if value, ttl := client.Get(ctx, foreign).Val(), client.TTL(ctx, foreign).Val(); value != "kept" || ttl != -1 {
			t.Errorf("the foreign key is %q, with the TTL %v", value, ttl)
		}
		if stats := client.Info(ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_evalsha") {
			t.Errorf("the demo did not use the server: %s", stats)
		}
	})
	return "redis://" + server.Addrs()[0]
}

func TestRunsOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	expectFullRun(t, "")
}

func TestLeavesABorrowedServerAsItWas(t *testing.T) {
	t.Parallel()
	expectFullRun(t, borrowedServer(t))
}

func TestCleansUpWhenInterrupted(t *testing.T) {
	output, err := runDemo(t, borrowedServer(t), "SIGKILL")
	if err == nil || !strings.HasSuffix(output, "demo: interrupted\n") {
		t.Errorf("the demo ended with %v:\n%s", err, output)
	}
}

func TestABadURLFailsWithoutShowingItsPassword(t *testing.T) {
	output, err := runDemo(t, "redis://user:hunter2@127.0.0.1:port", "")
	if err == nil || !strings.Contains(output, "REDIS_URL") || strings.Contains(output, "hunter2") {
		t.Errorf("the demo ended with %v:\n%s", err, output)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
