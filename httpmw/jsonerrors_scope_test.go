package httpmw_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/httpmw"
)

// unread returns a handler that replies as h does, without reading the request.
func unread(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		blind := *r
		blind.Body = http.NoBody
		h(w, &blind)
	}
}

// exchangeWith sends a request with none of MCP's headers, and describes all that comes back.
func exchangeWith(g *rig, h http.Handler, method, body string) string {
	g.serve(h)
	request, _ := http.NewRequest(method, g.server.URL, strings.NewReader(body))
	response, err := g.server.Client().Do(request)
	if err != nil {
		return "no response"
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	response.Header.Del("Date")
	return fmt.Sprint(response.StatusCode, response.Header, err, " ", string(text))
}

func TestJSONErrorsLeavesOtherTrafficAlone(t *testing.T) {
	handlers := map[string]http.HandlerFunc{
		"consent page":  answer(200, "text/html", page),
		"OAuth error":   answer(400, "text/plain", `{"error":"authorization_pending"}`),
		"health check":  answer(503, "", "database is down"),
		"no content":    answer(204, "", ""),
		"accepted":      answer(202, "text/html", ""),
		"JSON as HTML":  answer(200, "text/html", `{"a":1}`),
		"flushed error": then(answer(500, "text/html", page), page),
		"huge error":    answer(500, "text/html", strings.Repeat(page, 30_000)),
		"nothing":       func(http.ResponseWriter, *http.Request) {},
		"panic":         func(http.ResponseWriter, *http.Request) { panic("boom") },
		"echo after status": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusConflict)
			_, _ = io.Copy(w, r.Body)
		},
	}
	requests := [][2]string{{"GET", ""}, {"DELETE", ""}, {"PUT", call}, {"POST", ""}, {"POST", "grant_type=device_code"}, {"POST", `{"id":1,"method":"card"}`}}
	for name, handler := range handlers {
		overBothProtocols(t, name, func(g *rig) {
			for _, r := range requests {
				for _, h := range []http.HandlerFunc{handler, unread(handler)} {
					got, want := exchangeWith(g, httpmw.JSONErrors(h, quiet), r[0], r[1]), exchangeWith(g, h, r[0], r[1])
					if got != want {
						g.Errorf("%s:\n got %.300s\nwant %.300s", r, got, want)
					}
				}
			}
		})
	}
}

func TestJSONErrorsKnowsARequestThatWasRefusedUnread(t *testing.T) {
	overBothProtocols(t, "", func(g *rig) {
		got := exchangeWith(g, httpmw.JSONErrors(unread(answer(401, "text/html", page))), "POST", call)
		equal(g, "cured", strings.HasSuffix(got, rpcError("7", -32600, "Unauthorized")), true)
	})
}

func TestJSONErrorsKeepsMislabelledJSONRPC(t *testing.T) {
	pack := func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return packed.String()
	}
	own, huge := rpcError("7", -32001, "own words"), rpcError("7", 1, strings.Repeat("x", 3<<20))
	replaced := rpcError("7", -32603, "Internal Server Error")
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
		body    string
	}{
		"as text":            {answer(400, "text/plain", own+"\n"), 400, own + "\n"},
		"as HTML, in pieces": {then(answer(500, "text/html", own[:9]), own[9:]), 500, own},
		"unlabelled, unread": {unread(answer(404, "", own)), 404, own},
		"a batch":            {answer(400, "text/plain", "["+own+"]"), 400, "[" + own + "]"},
		"huge":               {answer(500, "text/html", huge), 500, huge},
		"gzip":               {answer(500, "text/html", pack(own), "Content-Encoding", "gzip"), 500, pack(own)},
		"a result in gzip":   {answer(200, "text/html", pack(reply), "Content-Encoding", "gzip"), 200, pack(reply)},
		"a page in gzip":     {answer(500, "text/html", pack(page), "Content-Encoding", "gzip"), 500, replaced},
		"a log line":         {answer(500, "text/plain", "[error] secret"), 500, replaced},
		"followed by a page": {answer(500, "text/html", own+page), 500, replaced},
		"other JSON":         {answer(500, "text/html", `{"error":"secret"}`), 500, replaced},
	} {
		inBothNestings(t, name, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
			got := g.serve(wrap(c.handler)).post(call)
			if got.status != c.status || got.body != c.body || got.header.Get("Content-Type") != jsonType {
				g.Errorf("got %d %s %.200q", got.status, got.header.Get("Content-Type"), got.body)
			}
		})
	}
}
