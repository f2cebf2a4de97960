package otelhook

import (
	"context"
	"errors"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
)

// An outcome is an error reduced to one of a few label values.
type outcome string

const (
	succeeded   outcome = "ok"
	refused     outcome = "refused" // the lock was taken, or its Once was done
	unavailable outcome = "unavailable"
	timedOut    outcome = "timeout"
	canceled    outcome = "canceled"
	failed      outcome = "error"
)

func outcomeOf(e event.Event) outcome {
	switch err := e.Err; {
	case err == nil:
		return succeeded
	case errors.Is(err, redislua.ErrUnavailable), errors.Is(err, redislua.ErrOutcomeUnknown):
		return unavailable
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	case errors.Is(err, context.Canceled), errors.Is(err, redislua.ErrClosed):
		return canceled
	}
	if _, fromServer := errors.AsType[redislua.ServerError](e.Err); e.Kind == event.LockWait && !fromServer {
		return refused
	}
	return failed
}
