// Package har reads HTTP Archives, as browsers, mitmproxy and mcpsnoop save them.
package har

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var format = &intake.Format{Name: "HAR", Strict: true}

// JSON is the format.
var JSON = span.Dialect{Lists: map[string]span.Reader{"entries": readEntries}}

func readEntries(b *span.Builder, j *jsonval.Scanner) error {
	e := newEntry()
	return jsonval.Objects(j, func(j *jsonval.Scanner) error {
		if err := e.read(j); err != nil {
			return err
		}
		b.Scanned(e.request.fields + e.response.fields)
		if e.method != "" {
			b.Saw(format)
			e.add(&b.Batch)
		}
		return b.Step()
	})
}

// add files the entry if it is MCP.
func (e *entry) add(b *intake.Batch) {
	r := diag.Request{Start: e.start, End: e.start.Add(e.took), Flags: diag.ClientView}
	calls := b.ParseCalls([]byte(e.response.header.Get(diag.HeaderName)))
	var isMCP bool
	if path, synthetic := strings.CutPrefix(e.url, "mcp://"); synthetic {
		isMCP = e.describeCall(path, &r)
	} else {
		isMCP = e.describeExchange(&r)
	}
	if isMCP || len(calls) > 0 {
		r.Method, r.Tool, r.ID = b.Name([]byte(r.Method)), b.Name([]byte(r.Tool)), b.RequestID([]byte(r.ID))
		b.AddRequest(r, calls)
	}
}

// describeExchange fills in r from an HTTP exchange, and reports whether it is MCP.
func (e *entry) describeExchange(r *diag.Request) bool {
	var x wire.Exchange
	response := &e.response
	_, query, _ := strings.Cut(e.url, "?")
	x.SetRequest(e.method, &url.URL{RawQuery: query}, e.request.header)
	_, _ = x.Request.Write(e.request.body())
	contentType := response.header.Get("Content-Type")
	if contentType == "" && response.size > 0 {
		contentType = response.mimeType
	}
	x.SetResponse(int(e.status), contentType, response.header, true)
	body := response.body()
	_, _ = x.Write(body)
	x.Blind = e.blindness(&x, body)
	x.Describe(r)
	r.Client = diag.ClientOf(e.request.header)
	if r.Reason == diag.NoResponse {
		r.Outcome = diag.Error
	}
	r.Instance = diag.ParseInstance([]byte(response.header.Get(diag.InstanceHeaderName)))
	r.BodySize = max(r.BodySize, diag.SizeOf(response.size))
	// A page may use other JSON-RPC, and an archive may lack the request's body.
	return x.IsMCP() && wire.IsMCPMethod(r.Method) || x.HasMCPHeaders() && x.Verb != diag.OtherVerb
}

// blindness says why the response may have held more than the archive shows.
func (e *entry) blindness(x *wire.Exchange, body []byte) diag.Reason {
	length := e.response.header.Get("Content-Length")
	knownEmpty := length == "0" || length == "" && e.status == http.StatusAccepted && e.response.size <= 0
	unsaved := len(body) == 0 && !knownEmpty || int64(len(body)) < e.response.size
	// Chrome's name for a request that the page gave up is ERR_ABORTED. Its other errors are the network's.
	networkFailed := strings.HasPrefix(e.failure, "net::") && e.failure != "net::ERR_ABORTED"
	switch {
	case e.failure == "" || e.status >= http.StatusBadRequest: // the client saw an error status, whatever came after
	case !networkFailed:
		return diag.ClientLeft
	case e.status == 0 && x.Verb == diag.POST:
		return diag.NoResponse
	case !unsaved && !x.Response.HasEventID():
		return diag.NoResponse
	}
	if unsaved {
		return diag.Unseen
	}
	return 0
}

// describeCall fills in r from an entry of mcpsnoop, and reports whether it is
// one. Its URL is mcp://label/method/tool. Its status is 200 or 500 for any
// transport, and its body is the bare result or error.
func (e *entry) describeCall(path string, r *diag.Request) bool {
	for !wire.IsMCPMethod(r.Method) {
		var more bool
		_, path, more = strings.Cut(path, "/") // the label may have slashes of its own
		if !more {
			return false
		}
		r.Method = path
	}
	if tool, named := strings.CutPrefix(r.Method, wire.CallTool+"/"); named {
		r.Method, r.Tool = wire.CallTool, tool
	}
	body := bytes.TrimSpace(e.response.body())
	r.BodySize = diag.SizeOf(int64(len(body)))
	summary := wire.Summary{Unsettled: e.status == 0, Failed: e.status >= http.StatusBadRequest}
	if summary.Failed {
		// A body that is not JSON gives no code, and the call has failed all the same.
		_ = jsonval.Member(jsonval.Scan(body), "code", func(j *jsonval.Scanner) error { return jsonval.ReadInteger(j, &summary.Code) })
	}
	r.Outcome, r.Reason = summary.Judge(r)
	return true
}
