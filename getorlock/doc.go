// Package getorlock is a typed cache in Redis in front of a database.
//
// On a miss one process takes the key's lease and loads it, while all others
// wait for the result. A write revokes the lease, and so:
//
// A Get that begins after Invalidate, Set or Update has returned nil, in any
// process, never returns older data. That includes callers who would share a
// load, batches, background refreshes, stale values and cached "not found".
// With [LocalConfig], other processes follow within milliseconds, and within
// 2 s whatever happens to their link.
//
// When Redis is down, reads go to the database under a cap, and writes that
// did not reach Redis are retried until they do.
package getorlock
