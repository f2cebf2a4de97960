package otelhook_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redislua/redislua"
	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/internal/redistest"
	"github.com/redislua/redislua/otelhook"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// sdk is the real OpenTelemetry SDK, exporting to memory.
type sdk struct {
	reader  *sdkmetric.ManualReader
	spans   *tracetest.SpanRecorder
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider
}

func newSDK() *sdk {
	s := &sdk{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	s.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	s.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	return s
}

func (s *sdk) hook() event.Hook { return must(otelhook.New(s.meters, s.tracers)) }

func (s *sdk) runner(env *redistest.Env, opts ...redistest.Option) *redislua.Runner {
	return env.Runner(append(opts, redistest.With(func(o *redislua.Options) { o.OnEvent = s.hook() }))...)
}

// points returns each counter's value and each histogram's count, under "name{labels}".
func (s *sdk) points() map[string]int64 {
	var collected metricdata.ResourceMetrics
	check(s.reader.Collect(context.Background(), &collected))
	points := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			put := func(labels attribute.Set, n int64) {
				points[m.Name+"{"+labels.Encoded(attribute.DefaultEncoder())+"}"] = n
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, p.Value)
				}
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, int64(p.Count))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					put(p.Attributes, int64(p.Count))
				}
			}
		}
	}
	return points
}

func (s *sdk) expect(t *testing.T, want map[string]int64) {
	t.Helper()
	got := s.points()
	for name, n := range want {
		if got[name] != n {
			t.Errorf("%s = %d, want %d; all points: %v", name, got[name], n, got)
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
