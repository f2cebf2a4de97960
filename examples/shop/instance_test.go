package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
)

const (
	asShop   = "SHOP_TEST_INSTANCE"
	patience = time.Minute
)

// The test binary doubles as the shop, which saves building it.
func TestMain(m *testing.M) {
	if os.Getenv(asShop) != "" {
		main()
		return
	}
	redistest.Main(m)
}

// An instance is a shop in a process of its own.
type instance struct {
	url    string
	cmd    *exec.Cmd
	client *http.Client
	wait   func() error

	mu  sync.Mutex
	log []string
}

type logEntry struct {
	Msg, Addr, Order string
	Tick             int64
}

func startInstance(t *testing.T, args ...string) *instance {
	t.Helper()
	args = append(args, "-listen=127.0.0.1:0", "-redis-timeout=20s", "-tick=200ms")
	in := &instance{
		cmd:    exec.CommandContext(t.Context(), os.Args[0], args...),
		client: &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}},
	}
	in.cmd.Env = append(os.Environ(), asShop+"=1")
	stderr, err := in.cmd.StderrPipe()
	check(t, err)
	check(t, in.cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			in.mu.Lock()
			in.log = append(in.log, lines.Text())
			in.mu.Unlock()
		}
	})
	in.wait = sync.OnceValue(func() error {
		reading.Wait()
		return in.cmd.Wait()
	})
	t.Cleanup(func() {
		if err := in.wait(); t.Failed() {
			t.Logf("shop %v ended with %v:\n%s", args, err, strings.Join(in.log, "\n"))
		}
	})
	in.url = "http://" + in.await(t, "listening").Addr
	return in
}

func (in *instance) logged(msg string) (entries []logEntry) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, line := range in.log {
		var e logEntry
		if json.Unmarshal([]byte(line), &e) == nil && e.Msg == msg {
			entries = append(entries, e)
		}
	}
	return entries
}

func (in *instance) await(t *testing.T, msg string) logEntry {
	t.Helper()
	redistest.Eventually(t, patience, "the log to say "+msg, func() bool { return len(in.logged(msg)) > 0 })
	return in.logged(msg)[0]
}

func (in *instance) terminate(t *testing.T) {
	t.Helper()
	check(t, in.cmd.Process.Signal(syscall.SIGTERM))
	in.await(t, "draining")
}

// send may be called on any goroutine. Its status is 0 after a failure.
func (in *instance) send(t *testing.T, method, path, body string) (status int, reply []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, in.url+path, strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, nil
	}
	response, err := in.client.Do(request)
	if err != nil {
		t.Error(err)
		return 0, nil
	}
	defer response.Body.Close()
	if reply, err = io.ReadAll(response.Body); err != nil {
		t.Error(err)
	}
	return response.StatusCode, reply
}

func (in *instance) expect(t *testing.T, want int, method, path, body string) []byte {
	t.Helper()
	status, reply := in.send(t, method, path, body)
	if status != want {
		t.Fatalf("%s %s: %d %s; want %d", method, path, status, reply, want)
	}
	return reply
}

// metric sums the series whose lines begin with start.
func (in *instance) metric(t *testing.T, start string) (sum float64) {
	t.Helper()
	for line := range bytes.Lines(in.expect(t, http.StatusOK, "GET", "/metrics", "")) {
		if fields := strings.Fields(string(line)); strings.HasPrefix(fields[0], start) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			check(t, err)
			sum += value
		}
	}
	return sum
}

func decode[T any](t *testing.T, reply []byte) (value T) {
	t.Helper()
	check(t, json.Unmarshal(reply, &value))
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
