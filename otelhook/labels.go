package otelhook

import (
	"maps"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/redislua/redislua/event"
)

// Names are few, unless nodes keep changing address or a program makes a cache
// for each tenant. Series past maxSeries share otherName.
const (
	maxSeries = 1000
	otherName = "_other"
)

// A series is all of an event that reaches a label.
type series struct {
	kind    event.Kind
	name    string
	outcome outcome
}

// labels are a series' attributes, in each form that OpenTelemetry takes them.
type labels struct {
	outcome    outcome
	attributes []attribute.KeyValue
	add        []metric.AddOption
	record     []metric.RecordOption
}

func (s series) labels() *labels {
	var list []attribute.KeyValue
	cache, ended := attribute.String("cache", s.name), attribute.String("outcome", string(s.outcome))
	switch s.kind {
	case event.LocalHit:
		list = append(list, cache, attribute.String("result", "local"))
	case event.RedisHit:
		list = append(list, cache, attribute.String("result", "redis"))
	case event.Miss:
		list = append(list, cache, attribute.String("result", "miss"))
	case event.Load:
		list = append(list, cache, ended)
	case event.LockWait:
		list = append(list, attribute.String("mode", s.name), ended)
	case event.Batch:
		list = append(list, attribute.String("node", s.name), ended)
	default:
		list = append(list, attribute.String("event", string(s.kind)), attribute.String("name", s.name))
	}
	set := metric.WithAttributes(list...)
	return &labels{outcome: s.outcome, attributes: list, add: []metric.AddOption{set}, record: []metric.RecordOption{set}}
}

// A labeller builds each series' labels once. Its map is copied on write, so a
// known series costs no lock and no allocation.
type labeller struct {
	known   atomic.Pointer[map[series]*labels]
	writing sync.Mutex
}

func newLabeller() *labeller {
	l := new(labeller)
	l.known.Store(&map[series]*labels{})
	return l
}

func (l *labeller) of(e event.Event) *labels {
	s := series{kind: e.Kind, name: e.Name, outcome: outcomeOf(e)}
	if _, found := l.find(s); found != nil {
		return found
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	s, found := l.find(s)
	if found == nil {
		found = s.labels()
		grown := maps.Clone(*l.known.Load())
		grown[s] = found
		l.known.Store(&grown)
	}
	return found
}

// find returns the series under which s is counted, and its labels if they are built.
func (l *labeller) find(s series) (series, *labels) {
	known := *l.known.Load()
	found := known[s]
	if found == nil && len(known) >= maxSeries && s.name != "" {
		s.name = otherName
		found = known[s]
	}
	return s, found
}
