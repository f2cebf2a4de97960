package testserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// childEnv makes the test binary start a server, print its address and wait.
const childEnv = "REDISLUA_TESTSERVER_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) != "" {
		d, err := Start(context.Background(), Spec{})
		if err != nil {
			panic(err)
		}
		fmt.Println(d.Addrs()[0])
		time.Sleep(readyTimeout)
		return
	}
	goleak.VerifyTestMain(thenShutdown{m})
}

type thenShutdown struct{ *testing.M }

func (m thenShutdown) Run() int {
	defer Shutdown()
	return m.M.Run()
}

func start(t *testing.T, spec Spec) *Deployment {
	t.Helper()
	d, err := Start(t.Context(), spec)
	check(t, err)
	t.Cleanup(d.Stop)
	return d
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCLI(t *testing.T, n *Node, want string, args ...string) {
	t.Helper()
	got, err := n.CLI(t.Context(), args...)
	if err != nil || !strings.HasPrefix(got, want) {
		t.Fatalf("redis-cli %q = %q, %v; want %q", args, got, err, want)
	}
}

func eventually(t *testing.T, cond func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), readyTimeout)
	defer cancel()
	check(t, poll(ctx, cond))
}

func TestRestartKeepsOnlyWhatWasPersisted(t *testing.T) {
	for appendOnly, want := range map[string]string{"yes": "1", "no": "0"} {
		n := start(t, Spec{Args: []string{"--appendonly", appendOnly, "--appendfsync", "always"}}).Nodes()[0]
		wantCLI(t, n, "OK", "SET", "k", "v")
		check(t, n.Kill())
		if _, err := n.CLI(t.Context(), "PING"); err == nil {
			t.Fatal("a killed node answered")
		}
		check(t, n.Restart(t.Context()))
		wantCLI(t, n, want, "EXISTS", "k")
	}
}

func TestFrozenNodeIsSilentUntilThawed(t *testing.T) {
	n := start(t, Spec{}).Nodes()[0]
	check(t, n.Freeze())
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := n.CLI(ctx, "PING"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("PING on a frozen node: %v", err)
	}
	check(t, n.Thaw())
	wantCLI(t, n, "PONG", "PING")
}

func TestEvalPassesTextUntouched(t *testing.T) {
	n := start(t, Spec{}).Nodes()[0]
	const awkward = `it's "$HOME" \n %s é`
	got, err := n.Eval(t.Context(), []byte("-- it's\nreturn {KEYS[1], ARGV[1], #ARGV[2]}"), []string{"k"}, awkward, "")
	if want := "k\n" + awkward + "\n0"; err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestBadSpecIsExplained(t *testing.T) {
	for want, spec := range map[string]Spec{
		"Spec.Topology":  {Topology: Cluster + 1},
		"Spec.Replicas":  {Replicas: -1},
		"no-such-option": {Args: []string{"--no-such-option", "1"}},
	} {
		if _, err := Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Start(%+v): %v; want a mention of %s", spec, err, want)
		}
	}
}

func TestReplicaReplacesKilledPrimary(t *testing.T) {
	for name, topology := range map[string]Topology{"sentinel": Sentinel, "cluster": Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			d := start(t, Spec{Topology: topology, Replicas: 1, Password: "it's secret", TLS: true})
			old, err := d.PrimaryOf(ctx, "k")
			check(t, err)
			replicas, err := d.ReplicasOf(ctx, old)
			if err != nil || len(replicas) != 1 {
				t.Fatalf("ReplicasOf = %v, %v; want one", replicas, err)
			}
			wantCLI(t, old, "OK", "SET", "k", "v")
			check(t, d.WaitReady(ctx))

			check(t, old.Kill())
			eventually(t, func(ctx context.Context) error {
				if now, err := d.PrimaryOf(ctx, "k"); now != replicas[0] {
					return errors.Join(errors.New("no failover yet"), err)
				}
				return nil
			})
			check(t, old.Restart(ctx))
			if topology == Sentinel {
				// The sentinels would do this, but only after some ten seconds.
				check(t, old.Do(ctx, "REPLICAOF", loopback, replicas[0].port).Err())
			}
			check(t, d.WaitReady(ctx))
			wantCLI(t, replicas[0], "v", "GET", "k")
		})
	}
}

func TestMigrationRedirectsStepByStep(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	d := start(t, Spec{Topology: Cluster, Password: "secret"})
	wantCLI(t, d.Nodes()[0], "OK", "-c", "MSET", "{k}a", "1", "{k}b", "2")

	m, err := d.BeginMigration(ctx, "k")
	check(t, err)
	check(t, m.MoveKeys(ctx, "{k}a"))
	wantCLI(t, m.From, "ASK", "GET", "{k}a")
	wantCLI(t, m.From, "2", "GET", "{k}b")

	check(t, m.Finish(ctx))
	wantCLI(t, m.From, "MOVED", "GET", "{k}b")
	wantCLI(t, m.To, "2", "GET", "{k}b")

	check(t, d.MigrateSlot(ctx, "k"))
	wantCLI(t, m.To, "MOVED", "GET", "{k}b")
}

func TestAnInterruptedShellStillRemovesItsDirectory(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	sh, err := local{dir: temp}.open(t.Context(), nil)
	check(t, err)
	pid, err := sh.run("echo $$")
	if err == nil {
		err = exec.CommandContext(t.Context(), "sh", "-c", "kill -s INT "+pid).Run()
	}
	sh.close()
	check(t, err)
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Fatalf("files are left: %v, %v", left, err)
	}
}

func TestServersEndWithTheirProcess(t *testing.T) {
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childEnv+"=1")
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	addr := strings.TrimSpace(line)
	check(t, checkListens(t.Context(), addr, nil))

	check(t, child.Process.Kill())
	_ = child.Wait()
	eventually(t, func(ctx context.Context) error {
		if checkListens(ctx, addr, nil) == nil {
			return errors.New("the server is still there")
		}
		return nil
	})
}

func TestSlotsHandedOverBackToBackKeepTheirNewOwners(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), start(t, Spec{Topology: Cluster, Steady: true})
	migrations := make([]*Migration, 60)
	for round := range 5 {
		for i := range migrations {
			m, err := d.BeginMigration(ctx, strconv.Itoa(i))
			check(t, err)
			if round > 0 && m.From != migrations[i].To {
				t.Fatalf("slot %d went to %s, but %s has it", m.Slot, migrations[i].To.Addr, m.From.Addr)
			}
			migrations[i] = m
		}
		for _, m := range migrations {
			check(t, m.Finish(ctx))
		}
	}
}
