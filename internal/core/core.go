// Package core is the inside of a Runner, as the features see it.
package core

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/hub"
	"github.com/redislua/redislua/internal/keyspace"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/watchdog"
	"github.com/redislua/redislua/internal/wire"
)

// Core is what all features of one Runner share.
type Core struct {
	*engine.Engine
	ID       string
	Keys     keyspace.Space
	Hub      *hub.Hub
	Watchdog *watchdog.Watchdog
	// Tasks is stopped before the Engine, so its goroutines can still clean up in Redis.
	Tasks *tasks.Group

	close   func() error
	mu      sync.Mutex
	closers []func() error
}

// Handle is embedded in redislua.Runner. It lets the features, and nobody
// outside the module, reach the Core.
type Handle struct{ core *Core }

func (h *Handle) open() *Core { return h.core }

// New starts nothing until it is needed.
func New(c engine.Config, keys keyspace.Space) Handle {
	core := &Core{Engine: engine.New(c), ID: uuid.NewString(), Keys: keys, Tasks: tasks.New()}
	core.Hub = hub.New(core.Engine, core.Tasks, keys.Wake(), keys.Inbox(core.ID))
	core.Watchdog = watchdog.New(core.Engine, core.Tasks)
	core.close = sync.OnceValue(core.shutDown)
	return Handle{core}
}

// Of returns the handle's Core, or nil if it did not come from New.
func Of(h interface{ open() *Core }) *Core { return h.open() }

// NewToken returns 8 of a uuid's random bytes.
func NewToken() string {
	id := uuid.New()
	copy(id[6:8], id[14:])
	return string(id[:8])
}

// Later gives something up in the background. If the call fails, it lapses by itself.
func (c *Core) Later(r engine.Request) {
	c.Tasks.Go(func() { c.One(context.Background(), r) })
}

// ForCleanUp returns ctx, or if that has ended already, one that has not:
// cleaning up is then bounded by the Runner's timeout instead.
func ForCleanUp(ctx context.Context) context.Context {
	if ctx.Err() != nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// OnClose has Close call fn, after the background work has stopped and while Redis can still be reached.
func (c *Core) OnClose(fn func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers = append(c.closers, fn)
}

// Closed reports whether Close has begun.
func (c *Core) Closed() bool { return c.Tasks.Context().Err() != nil }

// Close stops everything, once.
func (c *Core) Close() error { return c.close() }

func (c *Core) shutDown() error {
	c.Watchdog.Close()
	c.Tasks.Stop(wire.ErrClosed, max(2*c.Timeout, time.Second))

	c.mu.Lock()
	errs := make([]error, len(c.closers))
	var closing sync.WaitGroup
	for i, fn := range c.closers {
		closing.Go(func() { errs[i] = fn() })
	}
	c.mu.Unlock()
	closing.Wait()

	c.Engine.Close()
	return errors.Join(errs...)
}
