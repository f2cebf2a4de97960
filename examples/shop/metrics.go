package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/redislua/redislua/event"
	"github.com/redislua/redislua/otelhook"
)

// newMetrics returns a hook for the Runner, and the page that shows Prometheus what it has seen.
func newMetrics() (event.Hook, http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, nil, err
	}
	hook, err := otelhook.New(metric.NewMeterProvider(metric.WithReader(exporter)), nil)
	return hook, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), err
}
