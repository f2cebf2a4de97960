package otelhook

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/redislua/redislua/event"
)

const scope = "github.com/redislua/redislua/otelhook"

// New returns a hook for redislua.Options.OnEvent. A nil provider means the
// global one, even if that is set later. Runners may share a hook.
func New(meters metric.MeterProvider, tracers trace.TracerProvider) (event.Hook, error) {
	if meters == nil {
		meters = otel.GetMeterProvider()
	}
	if tracers == nil {
		tracers = otel.GetTracerProvider()
	}
	made, err := newInstruments(meters.Meter(scope))
	if err != nil {
		return nil, fmt.Errorf("otelhook: %w", err)
	}
	h := &hook{instruments: made, tracer: tracers.Tracer(scope), labels: newLabeller()}
	return h.observe, nil
}

type hook struct {
	instruments
	tracer trace.Tracer
	labels *labeller
}

func (h *hook) observe(ctx context.Context, e event.Event) {
	l := h.labels.of(e)
	switch e.Kind {
	case event.LocalHit, event.RedisHit, event.Miss:
		h.reads.Add(ctx, int64(e.Count), l.add...)
	case event.Batch:
		h.batchSize.Record(ctx, int64(e.Count), l.record...)
		h.batchTime.Record(ctx, e.Duration.Seconds(), l.record...)
	case event.Load:
		h.loadKeys.Add(ctx, int64(e.Count), l.add...)
		h.loadTime.Record(ctx, e.Duration.Seconds(), l.record...)
		h.span(ctx, "redislua.cache.load", e.Duration, l, attribute.Int("keys", e.Count))
	case event.LockWait:
		h.lockWait.Record(ctx, e.Duration.Seconds(), l.record...)
		h.span(ctx, "redislua.lock.wait", e.Duration, l)
	default:
		h.events.Add(ctx, int64(e.Count), l.add...)
	}
}

// span records work that has just ended.
func (h *hook) span(ctx context.Context, name string, took time.Duration, l *labels, more ...attribute.KeyValue) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return
	}
	end := time.Now()
	_, span := h.tracer.Start(ctx, name, trace.WithTimestamp(end.Add(-took)),
		trace.WithAttributes(l.attributes...), trace.WithAttributes(more...))
	if l.outcome != succeeded && l.outcome != refused {
		span.SetStatus(codes.Error, string(l.outcome))
	}
	span.End(trace.WithTimestamp(end))
}
