// Package otelhook turns a Runner's events into OpenTelemetry metrics and spans.
//
// Label sets are bounded, and neither a metric nor a span carries a cache key,
// a lock name or an error's text. A load or a lock wait becomes a child of the
// caller's span; a caller without a span gets none. The hook allocates nothing
// for a hit.
//
// docs/observability.md lists the instruments and their labels.
package otelhook
