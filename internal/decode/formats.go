package decode

import (
	"bufio"

	"github.com/mcpdiag/mcpdiag/internal/decode/clickhouse"
	"github.com/mcpdiag/mcpdiag/internal/decode/curl"
	"github.com/mcpdiag/mcpdiag/internal/decode/har"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jaeger"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsontext"
	"github.com/mcpdiag/mcpdiag/internal/decode/logs"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
	"github.com/mcpdiag/mcpdiag/internal/decode/otlp"
	"github.com/mcpdiag/mcpdiag/internal/decode/pyconsole"
	"github.com/mcpdiag/mcpdiag/internal/decode/saved"
	"github.com/mcpdiag/mcpdiag/internal/decode/stdouttrace"
	"github.com/mcpdiag/mcpdiag/internal/decode/zipkin"
)

// jsonFormats are told apart record by record, so they can share a file.
var jsonFormats = jsontext.Join(
	otlp.JSON,
	jaeger.JSON,
	zipkin.JSON,
	stdouttrace.JSON,
	pyconsole.JSON,
	clickhouse.JSON,
	har.JSON,
	logs.JSON,
)

// format is a kind of file. The first row whose sniff accepts an input's head reads that input.
type format struct {
	sniff func(head []byte) bool
	read  func(source) error
}

// source is an input, once it is decompressed.
type source struct {
	reader  *Reader
	input   *intake.Input
	content *bufio.Reader
}

var binaryFormats = []format{
	{otlp.SniffProto, func(s source) error { return otlp.ReadProto(s.input, s.content, jsonFormats) }},
	{otlp.SniffFramed, func(s source) error { return otlp.ReadFramed(s.input, s.content, jsonFormats) }},
}

var textFormats = []format{
	{saved.Sniff, readReport},
	{monitor.Sniff, func(s source) error { return s.reader.redis.Read(s.input, s.content) }},
	{curl.Sniff, readText}, // before JSON, since a response's body may come first
	{jsonFormats.Sniff, func(s source) error { return jsonFormats.Read(s.input, s.content) }},
}

// readText reads curl's output, and so any other text, in which curl's may begin late.
func readText(s source) error { return curl.Read(s.input, s.content, jsonFormats) }

func readReport(s source) error {
	report, err := saved.Read(s.input, s.content)
	if err == nil {
		s.reader.Saved = append(s.reader.Saved, report)
	}
	return err
}
