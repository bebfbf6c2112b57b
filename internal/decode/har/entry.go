package har

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// entry is what matters of one exchange. One value reads them all, to reuse its memory.
type entry struct {
	start             diag.Time
	took              time.Duration
	method, url       string
	status            int64
	failure           string // _error
	request, response message
}

type message struct {
	header             http.Header
	text               []byte
	mimeType, encoding string
	size               int64
	fields             int    // of the header, kept or not
	name, value        []byte // of the header field in hand
}

func newEntry() *entry {
	return &entry{request: message{header: http.Header{}}, response: message{header: http.Header{}}}
}

func (m *message) emptied() message {
	clear(m.header)
	return message{header: m.header, text: m.text[:0], name: m.name, value: m.value}
}

func (e *entry) read(j *jx.Decoder) error {
	*e = entry{request: e.request.emptied(), response: e.response.emptied()}
	return j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "startedDateTime":
			return span.ReadTime(j, &e.start)
		case "time":
			text, err := jsonval.Text(j)
			millis, _ := strconv.ParseFloat(string(text), 64)
			e.took = time.Duration(max(millis, 0) * float64(time.Millisecond))
			return err
		case "_error":
			return e.readFailure(j)
		case "request":
			return jsonval.Members(j, e.readRequest)
		case "response":
			return jsonval.Members(j, e.readResponse)
		}
		return j.Skip()
	})
}

func (e *entry) readFailure(j *jx.Decoder) error {
	if j.Next() != jx.String {
		return j.Skip()
	}
	return jsonval.String(j, &e.failure)
}

func (e *entry) readRequest(j *jx.Decoder, key []byte) error {
	switch string(key) {
	case "method":
		return jsonval.String(j, &e.method)
	case "url":
		return jsonval.String(j, &e.url)
	case "headers":
		return jsonval.Objects(j, e.request.readField)
	case "postData":
		return jsonval.Members(j, e.request.readContent)
	}
	return j.Skip()
}

func (e *entry) readResponse(j *jx.Decoder, key []byte) error {
	switch string(key) {
	case "status":
		return jsonval.Integer(j, &e.status, 1)
	case "_error":
		return e.readFailure(j)
	case "headers":
		return jsonval.Objects(j, e.response.readField)
	case "content":
		return jsonval.Members(j, e.response.readContent)
	}
	return j.Skip()
}

func (m *message) readField(j *jx.Decoder) error {
	m.fields++
	m.name, m.value = m.name[:0], m.value[:0]
	err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "name":
			return jsonval.Bytes(j, &m.name)
		case "value":
			return jsonval.Bytes(j, &m.value)
		}
		return j.Skip()
	})
	intake.SetHeader(m.header, m.name, m.value)
	return err
}

func (m *message) readContent(j *jx.Decoder, key []byte) error {
	switch string(key) {
	case "text":
		return jsonval.Body(j, &m.text)
	case "mimeType":
		return jsonval.String(j, &m.mimeType)
	case "encoding":
		return jsonval.String(j, &m.encoding)
	case "size":
		return jsonval.Integer(j, &m.size, 1)
	}
	return j.Skip()
}

func (m *message) body() []byte {
	if m.encoding != "base64" {
		return m.text
	}
	raw, _ := base64.StdEncoding.AppendDecode(nil, m.text) // what fails to decode counts as not saved
	return raw
}
