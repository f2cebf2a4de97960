// Package mono is the process's monotonic clock. Nothing in the toolkit reads
// the wall clock, so clients whose clocks disagree behave alike.
package mono

import "time"

// Time is a moment, as the time since the process started. It is never zero.
type Time = time.Duration

var start = time.Now().Add(-time.Nanosecond)

// Now returns the current moment.
func Now() Time { return time.Since(start) }

// Since returns the time that has passed since t.
func Since(t Time) time.Duration { return Now() - t }

// Deadline converts t for use with a context.
func Deadline(t Time) time.Time { return start.Add(t) }
