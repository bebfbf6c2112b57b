package rediswatch

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// evidence is what a watch found, in the model's terms.
type evidence struct {
	stores   []*store
	strays   []*node
	calls    []call
	readings []diag.Reading
}

// call is a store call with the session whose key it used, if that is known.
type call struct {
	diag.Op
	session diag.ID
}

func (w *Watcher) gather() *evidence {
	commands, owners := w.sieve.finish()
	e := new(evidence)
	e.stores, e.strays = findStores(w.nodes)
	for _, s := range e.stores {
		logged := s.logged()
		// A store's logs are of use only as far as all of them go.
		until := diag.Time(math.MaxInt64)
		for _, n := range logged {
			until = min(until, n.stream.complete)
		}
		var logs []*monitor.Log
		for _, n := range logged {
			logs = append(logs, n.log(commands, owners, until))
		}
		if len(logs) > 0 {
			keys := e.addCalls(logs, owners)
			e.addInspections(w.inspections, s.primary, keys)
		}
		e.addReadings(s.primary, len(s.replicasBeyond(logged)), loggedUntil(s.primary, logged, until))
		for _, n := range s.replicas {
			e.addReadings(n, 0, loggedUntil(n, logged, until))
		}
	}
	for _, n := range e.strays {
		e.addReadings(n, 0, 0)
	}
	w.inspections = nil
	return e
}

func loggedUntil(n *node, logged []*node, until diag.Time) diag.Time {
	if !slices.Contains(logged, n) {
		return 0
	}
	return until
}

// log returns the node's commands up to a time, on the probe's clock.
func (n *node) log(commands []held, owners map[monitor.Key]owner, until diag.Time) *monitor.Log {
	log := &monitor.Log{Name: n.name, Error: n.stream.clock.error()}
	for _, c := range commands {
		if c.node != n {
			continue
		}
		c.SetAt(n.stream.clock.translate(c.At()))
		if owners[c.Key] != (owner{}) { // a handle may name something older than the run
			c.MarkNew()
		}
		if c.At() <= until {
			log.Commands = append(log.Commands, c.Command)
		}
	}
	return log
}

// addCalls replays the logs of one store, and returns a call on each key.
func (e *evidence) addCalls(logs []*monitor.Log, owners map[monitor.Key]owner) map[monitor.Key]call {
	keys := map[monitor.Key]call{}
	for op, key := range monitor.ReplayLive(logs[0], logs[1:]) {
		owner := owners[key]
		if owner.request != nil {
			op.Trace, op.Parent = owner.request.Trace, owner.request.Span
		}
		keys[key] = call{op, owner.session}
		e.calls = append(e.calls, keys[key])
	}
	return keys
}

// addInspections adds each as an opaque read, since it asked about the key and not for its value.
func (e *evidence) addInspections(inspections []inspection, primary *node, keys map[monitor.Key]call) {
	for _, i := range inspections {
		known, found := keys[i.key]
		if i.node != primary || !found {
			continue
		}
		op := diag.Op{
			Kind: diag.Read, Key: known.Key, Instance: known.Instance, Start: i.start, End: i.end, Size: diag.NoSize,
			Flags: diag.Inspection | diag.Opaque,
		}
		if !i.found {
			op.Flags |= diag.Miss
		}
		e.calls = append(e.calls, call{op, known.session})
	}
}

// addReadings adds a node's readings. Of several in a row that are equal, the first and the last say it all.
func (e *evidence) addReadings(n *node, unwatched int, loggedUntil diag.Time) {
	list := n.readings
	for i := range list {
		list[i].UnwatchedReplicas, list[i].Logged = int64(unwatched), list[i].Start <= loggedUntil
		if n.stream != nil {
			list[i].ClockError = n.stream.clock.error()
		}
	}
	for i, r := range list {
		if i == 0 || i == len(list)-1 || r.NodeState != list[i-1].NodeState || r.NodeState != list[i+1].NodeState {
			e.readings = append(e.readings, r)
		}
	}
}

// encode returns the evidence as OTLP JSON Lines. They are packed with zstd,
// since plain text takes several times the memory of all else in a long run.
func (e *evidence) encode(ctx context.Context) ([]byte, error) {
	var ownTrace trace.TraceID
	binary.BigEndian.PutUint64(ownTrace[:], rand.Uint64())
	binary.BigEndian.PutUint64(ownTrace[8:], rand.Uint64()|1)
	source := resource.NewSchemaless(attribute.String("service.name", "mcpdiag-probe"))
	newSpan := func(name string, start, end diag.Time, parent trace.SpanContext, attributes attr.List) tracetest.SpanStub {
		ids := trace.SpanContextConfig{TraceID: ownTrace, TraceFlags: trace.FlagsSampled}
		binary.BigEndian.PutUint64(ids.SpanID[:], rand.Uint64()|1)
		if parent.IsValid() {
			ids.TraceID = parent.TraceID()
		}
		return tracetest.SpanStub{
			Name: name, SpanKind: trace.SpanKindInternal, StartTime: start.Std(), EndTime: end.Std(),
			SpanContext: trace.NewSpanContext(ids), Parent: parent, Attributes: attributes, Resource: source,
			//nolint:staticcheck,nolintlint // its successor came after the oldest OpenTelemetry that is supported
			InstrumentationLibrary: instrumentation.Scope{Name: attr.Scope},
		}
	}
	var spans tracetest.SpanStubs
	for _, r := range e.readings {
		spans = append(spans, newSpan("store reading", r.Start, r.End, trace.SpanContext{}, attr.List{}.Reading(&r)))
	}
	var out bytes.Buffer
	packer, err := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(packWindow))
	if err != nil {
		return nil, err
	}
	exporter := otlpfile.NewExporter(packer)
	if err := exporter.ExportSpans(ctx, spans.Snapshots()); err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(e.calls, 512) {
		spans = spans[:0]
		for _, c := range batch {
			parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: c.Trace, SpanID: c.Parent})
			spans = append(spans, newSpan("store "+c.Kind.String(), c.Start, c.End, parent, attr.List{}.WatchedOp(&c.Op, c.session)))
		}
		if err := exporter.ExportSpans(ctx, spans.Snapshots()); err != nil {
			return nil, err
		}
	}
	err = packer.Close()
	return out.Bytes(), err
}

// packWindow is small, because a span is much like the few before it.
const packWindow = 128 << 10
