package hub

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
	"github.com/redislua/redislua/internal/wire"
)

const (
	beatInterval = 400 * time.Millisecond
	echoTimeout  = 1500 * time.Millisecond
	brokenPause  = 100 * time.Millisecond
	refusedPause = 5 * time.Second
	beatTopic    = "#beat"
)

var (
	errNewChannel = errors.New("a channel was added")
	errSilent     = errors.New("the subscription has gone silent")
)

// run keeps one subscription going until the Runner closes.
func (h *Hub) run() {
	life := h.tasks.Context()
	for life.Err() == nil {
		err := h.subscribe(life)
		if life.Err() != nil || errors.Is(err, errNewChannel) {
			continue
		}
		h.engine.Reporter.Warn(life, event.Event{Kind: event.SubscriptionLost, Err: err})
		pause := brokenPause
		if _, refused := errors.AsType[wire.ServerError](err); refused && !errors.Is(err, wire.ErrUnavailable) {
			pause = refusedPause
		}
		tasks.Sleep(life, pause)
	}
}

// subscribe lasts as long as one connection and returns what ended it.
func (h *Hub) subscribe(life context.Context) error {
	nodes, err := h.engine.Primaries(life)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n engine.Node) bool { return !n.Up() })
	if len(nodes) == 0 {
		return wire.ErrUnavailable
	}

	ctx, end := context.WithCancelCause(life)
	h.mu.Lock()
	h.restart = end
	channels := slices.AppendSeq([]string{h.inbox, h.wake}, maps.Keys(h.watchers))
	h.mu.Unlock()

	ready := make(chan struct{}, 1)
	h.tasks.Go(func() {
		addr := nodes[rand.IntN(len(nodes))].Addr()
		end(h.engine.Driver.Subscribe(ctx, addr, channels, func() { ready <- struct{}{} }, h.Deliver))
	})
	select {
	case <-ready:
		h.live.Store(true)
		end(h.prove(ctx))
		h.live.Store(false)
		h.heard.Store(0)
	case <-time.After(echoTimeout):
		end(errSilent)
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// prove sends heartbeats for as long as they come back.
func (h *Hub) prove(ctx context.Context) error {
	const maxPrimaries = 1024
	echoes := make(chan string, maxPrimaries)
	h.Listen(beatTopic, echoes)
	defer h.Ignore(beatTopic, echoes)

	var covered []engine.Node // the primaries of the last complete round
	for {
		if h.needed() {
			sent := mono.Now()
			reached, all, err := h.beat(ctx, strconv.FormatInt(int64(sent), 36), echoes)
			if err != nil {
				return err
			}
			if !all {
				covered = nil
			} else if h.advance(ctx, sent, !slices.Equal(covered, reached)) {
				covered = reached
			}
		}
		if !tasks.Sleep(ctx, beatInterval) {
			return ctx.Err()
		}
	}
}

// needed reports whether anyone but prove itself is listening.
func (h *Hub) needed() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.watchers) > 0 || len(h.listeners) > 1
}

// beat publishes through every primary and waits for the echoes. Messages from
// one primary keep their order, so each echo vouches for all before it.
func (h *Hub) beat(ctx context.Context, stamp string, echoes <-chan string) (reached []engine.Node, all bool, err error) {
	nodes, err := h.engine.Primaries(ctx)
	if err != nil {
		return nil, false, err
	}
	calls := make([]engine.Call, len(nodes))
	for i, n := range nodes {
		calls[i].Request = engine.Request{
			Command: []string{"PUBLISH", h.inbox, beatTopic + " " + stamp},
			Node:    n, Lane: engine.Urgent, Once: true, // a second echo would stand in for another node's
		}
	}
	bounded, cancel := context.WithTimeout(ctx, echoTimeout)
	h.engine.Do(bounded, calls)
	cancel()
	for i, c := range calls {
		if c.Err == nil {
			reached = append(reached, nodes[i])
		} else if _, refused := errors.AsType[wire.ServerError](c.Err); refused {
			h.engine.Reporter.Warn(ctx, event.Event{Kind: event.SubscriptionLost, Err: c.Err})
		}
	}

	timeout := time.After(echoTimeout)
	for awaited := len(reached); awaited > 0; {
		select {
		case echo := <-echoes:
			if echo == stamp {
				awaited--
			}
		case <-timeout:
			return nil, false, errSilent
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
	}
	return reached, len(reached) == len(nodes), nil
}

// advance moves HeardUntil, unless the subscription has ended meanwhile.
func (h *Hub) advance(ctx context.Context, until mono.Time, afterGap bool) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if ctx.Err() != nil {
		return false
	}
	if afterGap {
		for _, watchers := range h.watchers {
			for _, w := range watchers {
				w.Gap()
			}
		}
	}
	h.heard.Store(int64(until))
	return true
}
