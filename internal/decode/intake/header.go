package intake

import (
	"net/http"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var usefulHeaders = []string{
	wire.SessionHeader, wire.VersionHeader, diag.HeaderName, diag.InstanceHeaderName,
	"Accept", "Content-Length", "Content-Type", "Date", "Origin", "User-Agent",
}

// SetHeader keeps a field of a recorded HTTP header, if judging an exchange
// needs it. Keeping only the last value of those few bounds a header's memory.
func SetHeader(h http.Header, name, value []byte) {
	for _, useful := range usefulHeaders {
		if len(name) == len(useful) && strings.EqualFold(string(name), useful) {
			h[useful] = []string{string(value[:min(len(value), wire.MaxCallsText)])}
		}
	}
}
