package drill

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
)

const aloneEnv = "REDISLUA_ALONE"

// alone runs a test in a process of its own.
func alone(t *testing.T, test func(*testing.T, *redistest.Env)) {
	if os.Getenv(aloneEnv) != "" {
		redistest.Each(t, test)
		return
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), aloneEnv+"=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestAPauseOfTheProcessDuringAProbeOpensNoBreaker(t *testing.T) {
	alone(t, func(t *testing.T, env *redistest.Env) {
		const pauseSeconds = 5
		link := env.Link()
		a := newApp(t, env, redistest.Via(link), redistest.With(func(o *redislua.Options) {
			o.Timeout = 2 * pauseSeconds * time.Second
		}))

		// A lost reply starts a probe, which is still under way when the pause begins.
		link.Delay(300 * time.Millisecond)
		link.DropReply("unanswered")
		_, err := a.runner.Run(t.Context(), redislua.NewScript("once", "return 1"), nil, "unanswered")
		if !errors.Is(err, redislua.ErrOutcomeUnknown) {
			t.Fatalf("Run: %v; want ErrOutcomeUnknown", err)
		}
		check(t, exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf("kill -STOP $PPID; sleep %d; kill -CONT $PPID", pauseSeconds)).Run())
		link.Heal()
		check(t, a.ping())
		if n := a.count(event.BreakerOpened); n > 0 {
			t.Errorf("the breaker opened %d times", n)
		}
	})
}
