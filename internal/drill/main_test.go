package drill

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/redislua/redislua/internal/redistest"
)

// The bounds that the library promises.
const (
	overrunBound  = 50 * time.Millisecond
	recoveryBound = 2 * time.Second
	localBound    = 2 * time.Second
	maxLoads      = 32
)

// patience bounds the waits for which nothing is promised.
const patience = time.Minute

var full = os.Getenv("REDISLUA_DRILL") == "full"

func TestMain(m *testing.M) {
	if addr := os.Getenv(victimAddrEnv); addr != "" {
		runVictim(addr, os.Getenv(victimDriverEnv))
	}
	// The tests mostly wait. The command line is parsed later, and overrides this.
	_ = flag.Set("test.parallel", pick("4", "2"))
	redistest.Main(m)
}

// pick chooses between the short form and the full one.
func pick[T any](short, long T) T {
	if full {
		return long
	}
	return short
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls that fail only if the test itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// succeed repeats a step that a busy machine may have made miss the Runner's timeout.
func succeed(t testing.TB, what string, step func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := step(); err != nil; err = step() {
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
