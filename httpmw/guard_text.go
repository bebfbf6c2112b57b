package httpmw

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func trimBlank(text []byte) []byte { return bytes.TrimLeft(text, " \t\r\n\ufeff") }

func gzipped(h http.Header) bool {
	return strings.EqualFold(wire.First(h, "Content-Encoding"), "gzip")
}

// plainText returns a body without its compression and leading white space.
// It unpacks at most twice maxHeld, and returns nil for what it cannot unpack.
func plainText(body []byte, h http.Header) []byte {
	if !wire.Encoded(h) {
		return trimBlank(body)
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(unpacked, 2*maxHeld)) // the start of a cut body is enough
	return trimBlank(text)
}

func opensJSON(text []byte) bool { return len(text) > 0 && (text[0] == '{' || text[0] == '[') }

// isResponse reports whether text is a JSON-RPC response or a batch of them.
// Text that is too long to have been held whole is judged by its start.
func isResponse(text []byte) bool {
	if len(text) > maxHeld {
		return opensJSON(text)
	}
	type response struct{ JSONRPC, Result, Error json.RawMessage }
	batch := make([]response, 1)
	if json.Unmarshal(text, &batch[0]) != nil && json.Unmarshal(text, &batch) != nil {
		return false
	}
	return len(batch) > 0 && batch[0].JSONRPC != nil && (batch[0].Result != nil || batch[0].Error != nil)
}
