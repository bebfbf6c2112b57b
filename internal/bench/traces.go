package main

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

const (
	fleetSessions = 5000
	batchSpans    = 512
	staleShare    = 0.03 // of requests
)

// fleet makes the spans of three instances that queue each reply in the
// session: a request loads it, saves it and loads it again. Some reloads are stale.
type fleet struct {
	random   *rand.Rand
	now      time.Time
	seq      [3]int64
	sessions [fleetSessions]struct {
		value diag.ID
		size  int64
	}
	requests, ops, stale int
}

func newFleet() *fleet {
	return &fleet{random: rand.New(rand.NewPCG(1, 2)), now: time.Unix(1_800_000_000, 0)}
}

// batch returns the next export.
func (f *fleet) batch() ptrace.Traces {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "mcp-server")
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName(attr.Scope)
	scope.Spans().EnsureCapacity(batchSpans)
	for scope.Spans().Len() < batchSpans {
		f.request(scope.Spans())
	}
	return traces
}

func (f *fleet) request(spans ptrace.SpanSlice) {
	// Sessions take turns, so that a session's requests are further apart than clocks may differ.
	number, instance := f.requests%fleetSessions, f.random.IntN(len(f.seq))
	state, session := &f.sessions[number], diag.Pseudonym(strconv.Itoa(number)).String()
	var trace pcommon.TraceID
	binary.BigEndian.PutUint64(trace[:], f.random.Uint64())
	binary.BigEndian.PutUint64(trace[8:], f.random.Uint64())
	begin := func(name string, kind ptrace.SpanKind) ptrace.Span {
		s := spans.AppendEmpty()
		var id pcommon.SpanID
		binary.BigEndian.PutUint64(id[:], f.random.Uint64())
		s.SetTraceID(trace)
		s.SetSpanID(id)
		s.SetName(name)
		s.SetKind(kind)
		s.SetStartTimestamp(f.tick())
		f.seq[instance]++
		s.Attributes().EnsureCapacity(10)
		s.Attributes().PutStr(attr.Instance, diag.Instance(0xa0b0c001+instance).String())
		s.Attributes().PutInt(attr.Seq, f.seq[instance])
		s.Attributes().PutStr(attr.Session, session)
		return s
	}
	request := begin("tools/list", ptrace.SpanKindServer)
	call := func(kind diag.OpKind, value diag.ID, size int64) {
		s := begin("store "+kind.String(), ptrace.SpanKindClient)
		s.SetParentSpanID(request.SpanID())
		s.SetEndTimestamp(f.tick())
		s.Attributes().PutStr(attr.Op, kind.String())
		s.Attributes().PutStr(attr.Key, session)
		s.Attributes().PutInt(attr.Size, size)
		s.Attributes().PutStr(attr.Fingerprint, value.String())
		f.ops++
	}
	if state.value == 0 {
		state.value, state.size = diag.ID(f.random.Uint64()), 142
	}
	loaded := *state
	state.value, state.size = diag.ID(f.random.Uint64()), 142+f.random.Int64N(42_000)
	reloaded, outcome, status := *state, diag.OK, int64(200)
	if f.random.Float64() < staleShare {
		reloaded, outcome, status = loaded, diag.Dropped, 202
		f.stale++
	}
	call(diag.Read, loaded.value, loaded.size)
	call(diag.Write, state.value, state.size)
	call(diag.Read, reloaded.value, reloaded.size)
	f.requests++
	request.SetEndTimestamp(f.tick())
	request.Attributes().PutStr(attr.Method, "tools/list")
	request.Attributes().PutStr(attr.RequestID, strconv.Itoa(f.requests/fleetSessions))
	request.Attributes().PutStr(attr.Verb, "POST")
	request.Attributes().PutInt(attr.Status, status)
	request.Attributes().PutInt(attr.BodySize, reloaded.size)
	request.Attributes().PutStr(attr.ContentType, "application/json")
	request.Attributes().PutStr(attr.Outcome, outcome.String())
}

func (f *fleet) tick() pcommon.Timestamp {
	f.now = f.now.Add(50*time.Microsecond + time.Duration(f.random.IntN(200_000)))
	return pcommon.NewTimestampFromTime(f.now)
}

// framed encodes a batch as the Collector's file exporter does for protobuf.
func framed(traces ptrace.Traces) ([]byte, error) {
	record, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(record))), record...), err
}
