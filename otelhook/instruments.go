package otelhook

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// The SDK's default buckets suit milliseconds, not seconds.
var (
	secondBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	sizeBuckets   = []float64{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048}
)

type instruments struct {
	reads, loadKeys, events       metric.Int64Counter
	loadTime, lockWait, batchTime metric.Float64Histogram
	batchSize                     metric.Int64Histogram
}

func newInstruments(m metric.Meter) (instruments, error) {
	var failed error
	counter := func(name, unit, help string) metric.Int64Counter {
		c, err := m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(help))
		failed = errors.Join(failed, err)
		return c
	}
	timer := func(name, help string) metric.Float64Histogram {
		h, err := m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help),
			metric.WithExplicitBucketBoundaries(secondBuckets...))
		failed = errors.Join(failed, err)
		return h
	}
	batchSize, err := m.Int64Histogram("redislua.batch.size", metric.WithUnit("{call}"),
		metric.WithDescription("Calls in a pipeline."), metric.WithExplicitBucketBoundaries(sizeBuckets...))
	made := instruments{
		reads:     counter("redislua.cache.reads", "{key}", "Keys read, by the tier that had them."),
		loadKeys:  counter("redislua.cache.load.keys", "{key}", "Keys passed to a loader."),
		events:    counter("redislua.events", "{event}", "Events that have no instrument of their own."),
		loadTime:  timer("redislua.cache.load.duration", "Time of a loader call."),
		lockWait:  timer("redislua.lock.wait.duration", "Time of an attempt to acquire a lock."),
		batchTime: timer("redislua.batch.duration", "Round trip of a pipeline."),
		batchSize: batchSize,
	}
	return made, errors.Join(failed, err)
}
