package redislua

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/report"
)

// Options configure a Runner. The zero value is safe.
type Options struct {
	// Prefix begins every key and channel of the built-in features. Processes
	// share caches and locks when their prefixes are equal. It must not contain
	// ":@" or "{}". The keys that you pass to Run are not prefixed.
	// Default: "redislua".
	Prefix string

	// Timeout bounds each exchange with Redis. Run and RunMany use their
	// context's deadline instead, if it has one. Default: 1 s.
	Timeout time.Duration

	// Replicas is how many replicas must confirm a lock grant or renewal, a cache
	// write or a filter add, within half of Timeout, before it counts.
	// Default: all that are online, and one that has left until the primary is known
	// not to be cut off. That costs nothing when there are none.
	Replicas int

	// NoReplicaWait turns that confirmation off. A failover can then lose such a
	// write after it was acknowledged. It conflicts with Replicas.
	NoReplicaWait bool

	// OnEvent receives everything that happens; see package otelhook. Default: none.
	OnEvent event.Hook

	// Logger receives failures in the background, at most one line in 10 s for
	// each kind and cache, and never a cached value. Default: slog.Default().
	Logger *slog.Logger
}

func (o Options) resolve() (engine.Config, keyspace.Space, error) {
	config := engine.Config{
		Timeout:  cmp.Or(o.Timeout, time.Second),
		Replicas: o.Replicas,
		Reporter: report.New(o.OnEvent, cmp.Or(o.Logger, slog.Default())),
	}
	keys, err := keyspace.New(cmp.Or(o.Prefix, "redislua"))
	switch {
	case err != nil:
	case config.Timeout < time.Millisecond || config.Timeout > time.Hour:
		err = fmt.Errorf("redislua: Options.Timeout is %v; it must be between 1ms and 1h", o.Timeout)
	case o.Replicas < 0:
		err = fmt.Errorf("redislua: Options.Replicas is %d; to wait for none, set NoReplicaWait", o.Replicas)
	case o.NoReplicaWait && o.Replicas > 0:
		err = errors.New("redislua: Options.Replicas and Options.NoReplicaWait conflict; set one")
	case o.NoReplicaWait:
		config.Replicas = -1
	}
	return config, keys, err
}
