// Package hub is a Runner's one subscription. For waiters its messages only
// save time, since they also poll. For local tiers it proves, by heartbeats
// sent through every primary, up to which moment no message was missed.
package hub

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redislua/redislua/internal/engine"
	"github.com/redislua/redislua/internal/mono"
	"github.com/redislua/redislua/internal/tasks"
)

// Watcher receives a channel's messages. Its methods must not block.
type Watcher interface {
	Message(message string)
	// Gap says that messages may have been missed. It precedes the next advance of HeardUntil.
	Gap()
}

// Hub subscribes when first needed.
type Hub struct {
	engine *engine.Engine
	tasks  *tasks.Group
	wake   string
	inbox  string

	start sync.Once
	live  atomic.Bool
	heard atomic.Int64 // a mono.Time

	mu        sync.RWMutex
	listeners map[string][]chan<- string
	early     map[string]string // inbox messages that overtook the reply that says to listen
	watchers  map[string][]Watcher
	restart   context.CancelCauseFunc // ends the current subscription
}

// New returns a Hub that runs in the group.
func New(e *engine.Engine, group *tasks.Group, wake, inbox string) *Hub {
	return &Hub{
		engine: e, tasks: group, wake: wake, inbox: inbox,
		listeners: map[string][]chan<- string{},
		early:     map[string]string{},
		watchers:  map[string][]Watcher{},
	}
}

// Wake is the channel whose messages are topics.
func (h *Hub) Wake() string { return h.wake }

// Inbox is this Runner's own channel. Its messages are a topic, a space and details.
func (h *Hub) Inbox() string { return h.inbox }

// Connect subscribes if that has not been done, and reports whether messages are arriving.
func (h *Hub) Connect() bool {
	h.start.Do(func() { h.tasks.Go(h.run) })
	return h.Live()
}

// Live reports whether there is a confirmed subscription.
func (h *Hub) Live() bool { return h.live.Load() }

// Listen sends the details of the topic's messages to c, dropping those for which c has no room.
// It begins with an inbox message that came shortly before, if there was one.
func (h *Hub) Listen(topic string, c chan<- string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[topic] = append(h.listeners[topic], c)
	if details, ok := h.early[topic]; ok {
		delete(h.early, topic)
		offer(c, details)
	}
}

// Ignore undoes Listen.
func (h *Hub) Ignore(topic string, c chan<- string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	rest := slices.DeleteFunc(h.listeners[topic], func(other chan<- string) bool { return other == c })
	if len(rest) == 0 {
		delete(h.listeners, topic)
	} else {
		h.listeners[topic] = rest
	}
}

// Watch gives w every message of the channel from now on.
func (h *Hub) Watch(channel string, w Watcher) {
	h.mu.Lock()
	h.watchers[channel] = append(h.watchers[channel], w)
	h.heard.Store(0)
	if h.restart != nil {
		h.restart(errNewChannel)
	}
	h.mu.Unlock()
	h.Connect()
}

// HeardUntil is the moment before which everything published has reached the
// watchers, or 0 while there is no subscription.
func (h *Hub) HeardUntil() mono.Time { return mono.Time(h.heard.Load()) }

// Deliver passes on a message, from the server or from this process itself.
func (h *Hub) Deliver(channel, message string) {
	switch channel {
	case h.inbox:
		topic, details, _ := strings.Cut(message, " ")
		h.notify(topic, details, true)
	case h.wake:
		h.notify(message, "", false)
	default:
		h.mu.RLock()
		defer h.mu.RUnlock()
		for _, w := range h.watchers[channel] {
			w.Message(message)
		}
	}
}

func (h *Hub) notify(topic, details string, keep bool) {
	const maxEarly = 1024
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.listeners[topic] {
		offer(c, details)
	}
	if keep && len(h.listeners[topic]) == 0 {
		if len(h.early) == maxEarly {
			clear(h.early)
		}
		h.early[topic] = details
	}
}

func offer(c chan<- string, details string) {
	select {
	case c <- details:
	default:
	}
}
