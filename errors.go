package redislua

import "github.com/redislua/redislua/internal/wire"

var (
	// ErrUnavailable means that Redis could not be reached, did not answer in
	// time, cannot take writes, or that its replicas did not confirm one.
	// Trying again is safe.
	ErrUnavailable = wire.ErrUnavailable

	// ErrOutcomeUnknown means that a script was sent and its reply was lost. It
	// ran once or not at all. The error never also matches ErrUnavailable.
	ErrOutcomeUnknown = wire.ErrOutcomeUnknown

	// ErrCrossSlot means that a script's keys are in different slots of a
	// Cluster. Nothing was run.
	ErrCrossSlot = wire.ErrCrossSlot

	// ErrClosed means that the Runner has been closed.
	ErrClosed = wire.ErrClosed
)

// ServerError is an error reply from Redis or from a script, without a leading
// "ERR ". It is a string type; find it with errors.As.
type ServerError = wire.ServerError
