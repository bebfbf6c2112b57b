package clickhousetest

import (
	"cmp"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// Row is a span as the Collector's exporter writes it.
type Row struct {
	TraceID        string `json:"TraceId"`
	SpanID         string `json:"SpanId"`
	ParentSpanID   string `json:"ParentSpanId"`
	Timestamp      string
	Duration       int64
	ServiceName    string
	SpanKind       string
	StatusCode     string
	SpanAttributes map[string]string
}

// Timestamp returns a time as the column holds it.
func Timestamp(t diag.Time) string { return t.Std().UTC().Format("2006-01-02 15:04:05.000000000") }

func newRow(traceID trace.TraceID, span, parent trace.SpanID, start, end diag.Time, list attr.List) Row {
	row := Row{
		TraceID: traceID.String(), SpanID: span.String(), Timestamp: Timestamp(start), Duration: int64(end - start),
		SpanKind: "Server", StatusCode: "Unset", SpanAttributes: map[string]string{},
	}
	if parent.IsValid() {
		row.ParentSpanID = parent.String()
	}
	for _, kv := range list {
		row.SpanAttributes[string(kv.Key)] = kv.Value.Emit()
	}
	return row
}

// Rows returns the spans of a history. Compact puts each call into its request's span, if there is one.
func Rows(h *diag.History, compact bool) []Row {
	lines := map[trace.SpanID]diag.Line{}
	if compact {
		for _, r := range h.Requests.All() {
			lines[r.Span] = nil
		}
	}
	var rows []Row
	for _, op := range h.Ops.All() {
		line, inRequest := lines[op.Parent]
		switch {
		case !inRequest:
			rows = append(rows, callRow(op))
		case !slices.Contains(line, diag.Entry{Op: *op}):
			lines[op.Parent] = append(line, diag.Entry{Op: *op})
		}
	}
	for _, r := range h.Requests.All() {
		line := lines[r.Span]
		slices.SortFunc(line, func(a, b diag.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
		list := attr.List{}.Request(r, r.Content.String()).Text(attr.Ops, line.Compact(r))
		if r.Share != 0 {
			list = list.Text(attr.Share, fmt.Sprint(r.Share.Fraction())).Flag(attr.OutsideSample, r.Is(diag.OutsideSample))
		}
		rows = append(rows, newRow(r.Trace, r.Span, r.Parent, r.Start, r.End, list))
	}
	return rows
}

func callRow(op *diag.Op) Row {
	list := attr.List{}.Text(attr.Instance, op.Instance.String()).Count(attr.Seq, int64(op.Seq)).Text(attr.Op, op.Kind.String()).
		ID(attr.Key, op.Key).Size(attr.Size, op.Size).ID(attr.Fingerprint, op.Value).Count(attr.TTL, int64(op.TTL)).Count(attr.Store, int64(op.Store))
	for _, flag := range attr.OpFlags {
		list = list.Flag(flag.Name, op.Is(flag.Flag))
	}
	if op.Is(diag.Failed) {
		list = list.Text(attr.ErrorType, "error")
	}
	return newRow(op.Trace, op.Span, op.Parent, op.Start, op.End, list)
}
