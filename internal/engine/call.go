package engine

import (
	"strconv"
	"time"

	"github.com/redislua/redislua/internal/wire"
)

// Request is a script call, a plain command, or, with neither set, a GET of
// Key. Its slices must not change afterwards: a call can outlive its caller.
type Request struct {
	Script  *Script
	Command []string
	Key     string   // routes the request
	Keys    []string // a script's keys, if they are not just Key
	Shared  []string // a script's first arguments
	Args    []string
	Node    Node // where to send a command that has no key

	Lane    Lane
	Confirm bool // the write counts only once the replicas have it
	Once    bool // never re-send, even if the script is idempotent
	Alone   bool // never merge: the call is long enough by itself
}

// Lane separates kinds of traffic, so that one does not queue behind another.
type Lane uint8

// The lanes of a node.
const (
	Main   Lane = iota
	Urgent      // renewals and heartbeats
	User        // users' scripts: given as long as their context allows
	synced      // Main's writes that wait for replicas
	laneCount
)

// Result is the outcome of a Request.
type Result struct {
	Reply wire.Reply
	Err   error
	// Now is the server's clock in Unix milliseconds, estimated from the
	// monotonic clock and erring on the late side.
	Now int64
	// Resent says that an earlier attempt may have run, or may yet.
	Resent bool
	// Replicated says that the node's writes need confirming.
	Replicated bool
}

// Call is a Request with room for its Result.
type Call struct {
	Request
	Result
}

// Millis formats a duration as a script's argument, rounding up so that no
// positive duration becomes zero.
func Millis(d time.Duration) string {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return strconv.FormatInt(ms, 10)
}

func (r *Request) repeatable() bool {
	return !r.Once && (r.Script == nil || r.Script.traits.Idempotent)
}

func (r *Request) size() int {
	size := len(r.Key)
	for _, arg := range r.Args {
		size += len(arg)
	}
	return size
}
