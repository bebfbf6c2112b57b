package decode

import (
	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// The formats in which a span is an object that stands on its own.
var (
	zipkin        = &format{name: "Zipkin JSON"}
	stdouttrace   = &format{name: "Go stdouttrace"}
	pythonConsole = &format{name: "Python console spans"}
	clickHouse    = &format{name: "ClickHouse rows"}
)

// flatMember decodes one member of such a span.
type flatMember struct {
	marks  *format // the format that this member gives away, if any
	decode func(*decoder, *jx.Decoder) error
}

var flatMembers = map[string]flatMember{
	"traceId":   {zipkin, traceID},
	"id":        {nil, spanID},
	"parentId":  {nil, parentID},
	"timestamp": {nil, func(d *decoder, j *jx.Decoder) error { return readInteger(j, &d.span.op.Start, microsecond) }},
	"duration":  {nil, func(d *decoder, j *jx.Decoder) error { return readInteger(j, &d.span.duration, microsecond) }},
	"tags":      {nil, (*decoder).attributeMap},

	"SpanContext": {stdouttrace, pick(map[string]func(*decoder, *jx.Decoder) error{"TraceID": traceID, "SpanID": spanID})},
	"Parent":      {nil, pick(map[string]func(*decoder, *jx.Decoder) error{"SpanID": parentID})},
	"StartTime":   {nil, startTime},
	"EndTime":     {nil, endTime},
	"Attributes":  {nil, func(d *decoder, j *jx.Decoder) error { return d.attributeList(j, (*decoder).typedValue) }},

	"context":    {pythonConsole, pick(map[string]func(*decoder, *jx.Decoder) error{"trace_id": traceID, "span_id": spanID})},
	"parent_id":  {nil, parentID},
	"start_time": {nil, startTime},
	"end_time":   {nil, endTime},
	"attributes": {nil, (*decoder).attributeMap},

	"TraceId":        {clickHouse, traceID},
	"SpanId":         {nil, spanID},
	"ParentSpanId":   {nil, parentID},
	"Timestamp":      {nil, startTime},
	"Duration":       {nil, func(d *decoder, j *jx.Decoder) error { return readInteger(j, &d.span.duration, 1) }},
	"SpanAttributes": {nil, (*decoder).attributeMap},

	attr.LogTrace: {nil, traceID},
	attr.LogSpan:  {nil, spanID},
}

func traceID(d *decoder, j *jx.Decoder) error   { return readID(j, d.span.op.Trace[:]) }
func spanID(d *decoder, j *jx.Decoder) error    { return readID(j, d.span.op.Span[:]) }
func parentID(d *decoder, j *jx.Decoder) error  { return readID(j, d.span.op.Parent[:]) }
func startTime(d *decoder, j *jx.Decoder) error { return readTimestamp(j, &d.span.op.Start) }
func endTime(d *decoder, j *jx.Decoder) error   { return readTimestamp(j, &d.span.op.End) }

func readTimestamp(j *jx.Decoder, t *diag.Time) error {
	text, err := scalar(j)
	*t = timestamp(text)
	return err
}

// pick decodes some members of an object.
func pick(wanted map[string]func(*decoder, *jx.Decoder) error) func(*decoder, *jx.Decoder) error {
	return func(d *decoder, j *jx.Decoder) error {
		return members(j, func(j *jx.Decoder, key []byte) error {
			if decode := wanted[string(key)]; decode != nil {
				return decode(d, j)
			}
			return j.Skip()
		})
	}
}

// typedValue decodes stdouttrace's {"Type": ..., "Value": ...}.
func (d *decoder) typedValue(j *jx.Decoder, f field) error {
	return members(j, func(j *jx.Decoder, key []byte) error {
		if string(key) != "Value" {
			return j.Skip()
		}
		return d.attribute(j, f)
	})
}
