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

// HeaderField is a field of a recorded HTTP header. The zero value is one that judging an exchange does not need.
type HeaderField struct {
	name  string
	value []string
}

// NewHeaderField copies a field, if it is needed.
func NewHeaderField(name, value []byte) HeaderField {
	for _, useful := range usefulHeaders {
		if len(name) == len(useful) && strings.EqualFold(string(name), useful) {
			return HeaderField{useful, []string{string(value[:min(len(value), wire.MaxCallsText)])}}
		}
	}
	return HeaderField{}
}

// AddTo puts the field into a header. Keeping only the last value of a few fields bounds a header's memory.
func (f HeaderField) AddTo(h http.Header) {
	if f.name != "" {
		h[f.name] = f.value
	}
}
