package wire

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// The root package documents and exports these.
var (
	ErrUnavailable    = errors.New("redislua: Redis is unavailable")
	ErrOutcomeUnknown = errors.New("redislua: the script was sent and may or may not have run")
	ErrCrossSlot      = errors.New("redislua: the keys are in different Cluster slots; give them a common {hash tag}")
	ErrClosed         = errors.New("redislua: the Runner is closed")
)

// ErrNotSent marks a failure that came before any command was written.
var ErrNotSent = errors.New("no connection")

// ServerError is an error reply.
type ServerError string

// NewServerError drops the "ERR " that only some clients keep.
func NewServerError(message string) ServerError {
	return ServerError(strings.TrimPrefix(message, "ERR "))
}

func (e ServerError) Error() string { return string(e) }

// Broken translates a client's connection error, keeping its text and not its type.
func Broken(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return NotSent(err)
	}
	return errors.New(err.Error())
}

// NotSent translates a client's error that is known to precede any write.
func NotSent(err error) error { return fmt.Errorf("%w: %s", ErrNotSent, err.Error()) }
