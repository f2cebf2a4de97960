// Package report passes events to the user's hook, and failures to the log as well.
package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/redislua/redislua/event"
)

const logInterval = 10 * time.Second

// Reporter is one Runner's outlet.
type Reporter struct {
	hook event.Hook
	log  *slog.Logger

	mu     sync.Mutex
	limits map[topic]*rate.Sometimes
}

type topic struct {
	kind event.Kind
	name string
}

// New returns a Reporter. The hook may be nil.
func New(hook event.Hook, log *slog.Logger) *Reporter {
	return &Reporter{hook: hook, log: log, limits: map[topic]*rate.Sometimes{}}
}

// Hooked reports whether events go anywhere, so that hot paths can skip making them.
func (r *Reporter) Hooked() bool { return r.hook != nil }

// Emit passes e to the hook.
func (r *Reporter) Emit(ctx context.Context, e event.Event) {
	if r.hook != nil {
		e.Count = max(e.Count, 1)
		r.hook(ctx, e)
	}
}

// Warn emits a failure that no caller may see, and logs it, at most once in
// logInterval for each kind and name. Keys may be secrets and are not logged.
func (r *Reporter) Warn(ctx context.Context, e event.Event) {
	r.Emit(ctx, e)

	r.mu.Lock()
	limit := r.limits[topic{e.Kind, e.Name}]
	if limit == nil {
		limit = &rate.Sometimes{Interval: logInterval}
		r.limits[topic{e.Kind, e.Name}] = limit
	}
	r.mu.Unlock()
	limit.Do(func() {
		text := fmt.Sprint(e.Err)
		if sensitive, ok := errors.AsType[redacter](e.Err); ok {
			text = sensitive.Redacted()
		}
		r.log.WarnContext(ctx, "redislua: "+string(e.Kind), "name", e.Name, "error", text)
	})
}

// A redacter is an error whose text may quote a cached value.
type redacter interface {
	error
	Redacted() string
}
