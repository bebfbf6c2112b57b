package mcpclient

import (
	"encoding/json"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// RawResult returns the result in a captured body, or nil.
func (r *Reply) RawResult() json.RawMessage {
	texts := [][]byte{r.Body}
	if r.Content == diag.EventStream {
		texts = wire.EventData(r.Body)
	}
	type response struct{ Result json.RawMessage }
	for _, text := range texts {
		batch := make([]response, 1)
		if json.Unmarshal(text, &batch[0]) != nil {
			_ = json.Unmarshal(text, &batch) // what is not an array either has no result
		}
		for _, message := range batch {
			if message.Result != nil {
				return message.Result
			}
		}
	}
	return nil
}

// Result is the members of results that a client acts on.
type Result struct {
	ProtocolVersion   string
	SupportedVersions []string
	Capabilities      map[string]json.RawMessage
	Tools             []struct {
		Name        string
		InputSchema Schema
	}
	NextCursor string

	ResultType    string
	RequestState  *string
	InputRequests map[string]json.RawMessage
}

// Result decodes the result in a captured body. Members that are absent, or of another type, stay zero.
func (r *Reply) Result() (result Result) {
	_ = json.Unmarshal(r.RawResult(), &result)
	return result
}

// Interim reports whether the result asks the client to send its request again.
func (r Result) Interim() bool { return r.ResultType == "input_required" }

// MayBeInterim reports whether the server may answer the message with an interim result.
func (m Message) MayBeInterim(s Session) bool {
	return s.Revision == wire.Sessionless && (m.Method == wire.CallTool || m.Method == "prompts/get" || m.Method == "resources/read")
}
