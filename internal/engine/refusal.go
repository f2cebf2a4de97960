package engine

import (
	"errors"
	"slices"
	"strings"

	"github.com/redislua/redislua/internal/wire"
)

// broken reports whether err is a failure of the connection.
func broken(err error) bool {
	if err == nil {
		return false
	}
	_, refused := errors.AsType[wire.ServerError](err)
	return !refused
}

// Forbidden reports whether the ACL or the server's configuration has refused a command.
func Forbidden(err error) bool {
	refusal, _ := errors.AsType[wire.ServerError](err)
	return says(string(refusal), "NOPERM", "unknown command", "unknown subcommand")
}

// stopsNode reports whether an error reply says that the node cannot serve as a primary now.
func stopsNode(message string) bool {
	return says(message, "LOADING Redis is", "LOADING Valkey is", "BUSY Redis is", "BUSY Valkey is",
		"READONLY You can't", "CLUSTERDOWN", "MASTERDOWN", "REDIRECT ", "max number of clients")
}

// stopsWrites reports whether an error reply says that the node takes no writes now.
func stopsWrites(message string) bool {
	return says(message, "OOM command not allowed", "NOREPLICAS Not enough", "MISCONF")
}

// says matches the server's own wording, since a user's script may answer with
// the same code. Redis 6.2 wraps it in the script's error.
func says(message string, beginnings ...string) bool {
	return slices.ContainsFunc(beginnings, func(b string) bool {
		return strings.HasPrefix(message, b) || strings.Contains(message, ": -"+b)
	})
}
