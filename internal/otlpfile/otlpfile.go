// Package otlpfile writes traces as OTLP JSON Lines.
package otlpfile

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Line encodes a batch as one line.
func Line(data *tracepb.TracesData) ([]byte, error) {
	message, err := proto.Marshal(data)
	if err != nil {
		return nil, err
	}
	return Transcode(message)
}

// Compact makes one line of a JSON document.
func Compact(text []byte) ([]byte, error) {
	line := bytes.NewBuffer(make([]byte, 0, len(text)+1))
	if err := json.Compact(line, text); err != nil {
		return nil, err
	}
	return append(line.Bytes(), '\n'), nil
}

// NewExporter returns a span exporter that gives w a line for each batch.
func NewExporter(w io.Writer) *otlptrace.Exporter { return otlptrace.NewUnstarted(client{w}) }

type client struct{ w io.Writer }

func (client) Start(context.Context) error { return nil }
func (client) Stop(context.Context) error  { return nil }

func (c client) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	line, err := Line(&tracepb.TracesData{ResourceSpans: spans})
	if err == nil {
		_, err = c.w.Write(line)
	}
	return err
}
