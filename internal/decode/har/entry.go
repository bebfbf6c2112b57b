package har

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"time"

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
	dates             span.Dates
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

func (e *entry) read(j *jsonval.Scanner) error {
	*e = entry{request: e.request.emptied(), response: e.response.emptied(), dates: e.dates}
	return j.Object(func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "startedDateTime":
			text, err := j.Text()
			e.start = e.dates.Parse(text)
			return err
		case "time":
			text, err := j.Text()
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

func (e *entry) readFailure(j *jsonval.Scanner) error {
	if j.Next() != jsonval.String {
		return j.Skip()
	}
	return jsonval.ReadString(j, &e.failure)
}

func (e *entry) readRequest(j *jsonval.Scanner, key []byte) error {
	switch string(key) {
	case "method":
		return jsonval.ReadString(j, &e.method)
	case "url":
		return jsonval.ReadString(j, &e.url)
	case "headers":
		return jsonval.Objects(j, e.request.readField)
	case "postData":
		return jsonval.Members(j, e.request.readContent)
	}
	return j.Skip()
}

func (e *entry) readResponse(j *jsonval.Scanner, key []byte) error {
	switch string(key) {
	case "status":
		return jsonval.ReadInteger(j, &e.status)
	case "_error":
		return e.readFailure(j)
	case "headers":
		return jsonval.Objects(j, e.response.readField)
	case "content":
		return jsonval.Members(j, e.response.readContent)
	}
	return j.Skip()
}

func (m *message) readField(j *jsonval.Scanner) error {
	m.fields++
	m.name, m.value = m.name[:0], m.value[:0]
	err := j.Object(func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "name":
			return jsonval.ReadBytes(j, &m.name)
		case "value":
			return jsonval.ReadBytes(j, &m.value)
		}
		return j.Skip()
	})
	intake.NewHeaderField(m.name, m.value).AddTo(m.header)
	return err
}

func (m *message) readContent(j *jsonval.Scanner, key []byte) error {
	switch string(key) {
	case "text":
		return jsonval.ReadBody(j, &m.text)
	case "mimeType":
		return jsonval.ReadString(j, &m.mimeType)
	case "encoding":
		return jsonval.ReadString(j, &m.encoding)
	case "size":
		return jsonval.ReadInteger(j, &m.size)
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
