// Package bloomlua is a Bloom filter in a plain Redis string, with no server module.
//
// It answers [Absent] only when it is sure: an item that a successful Build
// read, or that Add acknowledged since that Build began, is never Absent. A
// filter that is missing, evicted, half-built, truncated or of an unknown
// version answers [Unknown].
//
// Add an item after its row is committed, or Reserve it before. A cache that has
// the filter as its Config.Filter does that by itself.
package bloomlua
