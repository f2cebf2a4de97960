// Package wire is the contract between the Runner and a Redis client.
package wire

import "context"

// Driver sends batches and subscribes. It never re-sends, follows no redirect
// and reads from no replica and no client-side cache: the Runner decides all of that.
//
// An address is that of a Cluster node. The empty address is the only server,
// Sentinel's current primary, or any node of a Cluster.
type Driver interface {
	// Describe tells what the client is connected to, without using the network.
	Describe() (Description, error)

	// Send writes the commands to one connection, in order, and sets Reply or
	// Err on each. It gives up at about the context's deadline, and does not
	// keep the commands.
	Send(ctx context.Context, addr string, commands []Command)

	// Subscribe listens on a connection of its own until the context ends or
	// the connection breaks. It calls ready once every channel is confirmed,
	// and never reconnects, so that no gap goes unnoticed.
	Subscribe(ctx context.Context, addr string, channels []string, ready func(), deliver func(channel, message string)) error
}

// Description is what a driver knows about its client.
type Description struct {
	Cluster bool
	Risks   []Risk
}

// Risk is a setting that endangers a guarantee, and what to do about it.
type Risk struct {
	Problem string
	Fix     string
}

// Command is one Redis command and its outcome.
type Command struct {
	Args []string
	Key  string // a key that the addressed node owns, if the command has one

	Reply Reply
	Err   error // a ServerError, or the failure of the connection
}

// Fail sets err on every command.
func Fail(commands []Command, err error) {
	for i := range commands {
		commands[i].Err = err
	}
}
