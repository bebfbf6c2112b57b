package decode

import "github.com/go-faster/jx"

var otlpJSON = &format{name: "OTLP JSON", strict: true}

func (d *decoder) otlpResources(j *jx.Decoder) error {
	d.saw(otlpJSON)
	return elements(j, func(j *jx.Decoder) error {
		return j.ObjBytes(func(j *jx.Decoder, key []byte) error {
			switch string(key) {
			case "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans":
				return elements(j, d.otlpScope)
			}
			return j.Skip()
		})
	})
}

func (d *decoder) otlpScope(j *jx.Decoder) error {
	return j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		if string(key) != "spans" {
			return j.Skip()
		}
		return elements(j, d.otlpSpan)
	})
}

func (d *decoder) otlpSpan(j *jx.Decoder) error {
	op := &d.begin().op
	err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "traceId", "trace_id":
			return readID(j, op.Trace[:])
		case "spanId", "span_id":
			return readID(j, op.Span[:])
		case "parentSpanId", "parent_span_id":
			return readID(j, op.Parent[:])
		case "startTimeUnixNano", "start_time_unix_nano":
			return readInteger(j, &op.Start, 1)
		case "endTimeUnixNano", "end_time_unix_nano":
			return readInteger(j, &op.End, 1)
		case "attributes":
			return d.attributeList(j, (*decoder).otlpValue)
		}
		return j.Skip()
	})
	if err == nil {
		d.end()
	}
	return err
}

// otlpValue decodes an AnyValue. Of an array, the last element counts.
func (d *decoder) otlpValue(j *jx.Decoder, f field) error {
	return members(j, func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "stringValue":
			text, err := j.StrBytes()
			d.set(f, text)
			return err
		case "arrayValue", "array_value":
			return members(j, func(j *jx.Decoder, _ []byte) error {
				return elements(j, func(j *jx.Decoder) error { return d.otlpValue(j, f) })
			})
		}
		return d.attribute(j, f)
	})
}
