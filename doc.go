// Package redislua runs Lua scripts on Redis through go-redis or rueidis, and
// is the base of three features: getorlock (a cache), lock and bloomlua.
//
// A [Runner] wraps the client you already have. It sends concurrent calls as
// one pipeline per node, and guarantees that:
//
//   - every call returns when its context ends, and within Options.Timeout if
//     the context has no deadline, even when the server hangs;
//   - a call whose caller left before it was sent is not sent;
//   - a script that the server has forgotten is loaded again, unseen;
//   - when a reply is lost, a built-in script takes effect once, and yours runs
//     at most once and gives [ErrOutcomeUnknown], unless it is [Idempotent].
package redislua
