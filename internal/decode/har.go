package decode

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var har = &format{name: "HAR", strict: true}

type harEntry struct {
	StartedDateTime string
	Time            float64
	Request         struct {
		Method, URL string
		Headers     harHeaders
		PostData    harBody
	}
	Response struct {
		Status  int
		Headers harHeaders
		Content harBody
	}
}

type harHeaders []struct{ Name, Value string }

func (list harHeaders) header() http.Header {
	h := http.Header{}
	for _, field := range list {
		h.Add(field.Name, field.Value)
	}
	return h
}

type harBody struct {
	MimeType, Text, Encoding string
	Size                     int64
}

func (b harBody) bytes() []byte {
	if b.Encoding == "base64" {
		raw, _ := base64.StdEncoding.DecodeString(b.Text) // what fails to decode counts as not saved
		return raw
	}
	return []byte(b.Text)
}

func (d *decoder) harEntries(j *jx.Decoder) error {
	return elements(j, func(j *jx.Decoder) error {
		raw, err := d.raw(j)
		if err != nil {
			return err
		}
		// A member of an unexpected type is left out, and the rest is decoded.
		var entry harEntry
		_ = json.Unmarshal(raw, &entry)
		if entry.Request.Method != "" {
			d.saw(har)
			d.addHAREntry(&entry)
		}
		return nil
	})
}

func (d *decoder) addHAREntry(e *harEntry) {
	var x wire.Exchange
	target, _ := url.Parse(e.Request.URL)
	header, content := e.Response.Headers.header(), e.Response.Content
	x.SetRequest(e.Request.Method, target, e.Request.Headers.header())
	_, _ = x.Request.Write(e.Request.PostData.bytes())
	contentType := header.Get("Content-Type")
	if contentType == "" && content.Size > 0 {
		contentType = content.MimeType
	}
	x.SetResponse(e.Response.Status, contentType, header, true)
	body := content.bytes()
	_, _ = x.Write(body)
	// A body that was not saved is not an empty one.
	length := header.Get("Content-Length")
	empty := length == "0" || length == "" && e.Response.Status == http.StatusAccepted && content.Size <= 0
	if len(body) == 0 && !empty || int64(len(body)) < content.Size {
		x.Blind = diag.Unseen
	}
	calls := wire.Calls(header[diag.HeaderName])
	if !isMCP(&x) && len(calls) == 0 {
		return
	}
	r := diag.Request{Start: timestamp([]byte(e.StartedDateTime)), Flags: diag.ClientView}
	r.End = r.Start.Add(time.Duration(max(e.Time, 0) * float64(time.Millisecond)))
	r.Instance = diag.ParseInstance([]byte(header.Get(diag.InstanceHeaderName)))
	x.Describe(&r)
	r.BodySize = max(r.BodySize, diag.SizeOf(content.Size))
	d.addExchange(r, calls)
}

// isMCP tells MCP from the other traffic of a page, other JSON-RPC included.
func isMCP(x *wire.Exchange) bool {
	return x.HasMCPHeaders() && x.Verb != diag.OtherVerb || x.IsMCP() && wire.IsMCPMethod(x.Request.Message.Method)
}
