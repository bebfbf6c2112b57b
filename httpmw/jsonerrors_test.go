package httpmw_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var quiet = httpmw.WithLogger(slog.New(slog.NewTextHandler(io.Discard, nil)))

func rpcError(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
}

// then follows h with a flush and more of the body.
func then(h http.HandlerFunc, more string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h(w, r)
		flush(w)
		_, _ = io.WriteString(w, more)
	}
}

func TestJSONErrorsReplaces(t *testing.T) {
	dropped, internal := rpcError("7", -32603, wire.DroppedMessage), rpcError("7", -32603, "Internal Server Error")
	webPage := rpcError("7", -32603, "The server answered with a web page")
	for name, c := range map[string]struct {
		request       string
		handler       http.HandlerFunc
		status        int
		body, outcome string
	}{
		"error page":          {call, answer(500, "text/html", page, "Content-Length", fmt.Sprint(len(page))), 500, internal, "error"},
		"flushed page":        {call, then(answer(500, "", page), page), 500, internal, "error"},
		"compressed page":     {call, answer(500, "text/html", "\x1f\x8b", "Content-Encoding", "gzip"), 500, internal, "error"},
		"JSON label, no body": {call, then(answer(500, jsonType, ""), ""), 500, internal, "error"},
		"JSON label, page":    {call, answer(500, jsonType, "\n"+page), 500, internal, "error"},
		"panic":               {call, func(http.ResponseWriter, *http.Request) { panic("boom") }, 500, internal, "error"},
		"panic after status":  {call, func(w http.ResponseWriter, r *http.Request) { answer(200, jsonType, "")(w, r); panic("boom") }, 500, internal, "error"},
		"page in a 200":       {call, answer(200, "", page), 200, webPage, "error"},
		"page as JSON, 200":   {call, answer(200, jsonType, page), 200, webPage, "error"},
		"lost session":        {call, answer(404, "text/plain", "session not found"), 404, rpcError("null", -32600, "Session not found"), "session-not-found"},
		"lost session, 400":   {call, answer(400, "", "No valid session ID provided"), 400, rpcError("null", -32600, "Session not found"), "session-not-found"},
		"bad request":         {"{", answer(400, "text/plain", "malformed"), 400, rpcError("null", -32600, "Bad Request"), "error"},
		"empty 202":           {call, answer(202, "text/html", ""), 200, dropped, "dropped"},
		"flushed 202":         {call, then(answer(202, jsonType, ""), ""), 200, dropped, "dropped"},
		"202 with a word":     {call, answer(202, "text/plain", "Accepted"), 200, dropped, "dropped"},
		"nothing at all":      {call, answer(200, "", ""), 200, dropped, "dropped"},
		"batch": {`[` + call + `,` + notification + `,{"id":"a\"b","method":"m"}]`, answer(202, "", ""), 200,
			"[" + dropped + "," + rpcError(`"a\"b"`, -32603, wire.DroppedMessage) + "]", "dropped"},
	} {
		inBothNestings(t, name, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
			got := g.serve(behindUnwrap(wrap(g.working(c.handler)))).post(c.request)
			equal(g, "status", got.status, c.status)
			equal(g, "body", got.body, c.body)
			equal(g, "type and encoding", got.header.Get("Content-Type")+got.header.Get("Content-Encoding"), jsonType)
			equal(g, "header", got.header.Get(diag.HeaderName), staleLine)
			g.expect("mcpdiag.outcome", c.outcome)
		})
	}
}

func TestJSONErrorsKeepsHeaders(t *testing.T) {
	inBothNestings(t, "", func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		got := g.serve(wrap(answer(401, "text/html", page, "WWW-Authenticate", "Bearer"))).post(call)
		equal(g, "response", fmt.Sprint(got.status, got.header.Get("WWW-Authenticate"), got.body), "401Bearer"+rpcError("7", -32600, "Unauthorized"))
	})
}

func TestJSONErrorsPasses(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		handler http.HandlerFunc
	}{
		"JSON":             {call, answer(200, jsonType, reply)},
		"unlabelled JSON":  {call, answer(200, "", reply)},
		"JSON error":       {call, then(answer(500, jsonType, " \n"), rpcError("7", 1, "own words"))},
		"compressed error": {call, answer(500, jsonType, "\x1f\x8b", "Content-Encoding", "gzip")},
		"JSON in a 202":    {call, then(answer(202, jsonType, "", "Content-Length", fmt.Sprint(len(reply))), reply)},
		"stream":           {call, then(answer(200, sseType, ""), replyEvent)},
		"redirect":         {call, answer(307, "text/html", page, "Location", "/mcp/")},
		"notification":     {notification, answer(202, "", "")},
		"client response":  {reply, answer(202, "text/plain", "Accepted")},
	} {
		inBothNestings(t, name, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
			want, got := g.serve(c.handler).post(c.request), g.serve(wrap(c.handler)).post(c.request)
			for _, h := range []http.Header{want.header, got.header} {
				h.Del("Date")
				h.Del("Content-Length") // a flush ahead of an error's first byte is held
				h.Del(diag.InstanceHeaderName)
			}
			equal(g, "response", fmt.Sprint(got), fmt.Sprint(want))
		})
	}
}

func TestJSONErrorsDropsAFalseHTMLLabel(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		handler http.HandlerFunc
		want    string
	}{
		"on JSON":               {call, then(answer(200, "text/html", "\n"), reply), "200 application/json \n" + reply},
		"on an empty 202":       {notification, answer(202, "text/html", ""), "202  "},
		"with a page, in a 202": {notification, answer(202, "text/html", page, "Content-Length", fmt.Sprint(len(page))), "202  "},
	} {
		inBothNestings(t, name, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
			got := g.serve(wrap(c.handler)).post(c.request)
			equal(g, "response", fmt.Sprintf("%d %s %s", got.status, got.header.Get("Content-Type"), got.body), c.want)
		})
	}
}

func TestJSONErrorsKeepsLateCalls(t *testing.T) {
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		inTrailer bool
	}{
		"reply":     {answer(200, jsonType, reply), true},
		"empty 200": {answer(200, jsonType, ""), false},
		"empty 202": {answer(202, "", ""), false},
		"page":      {answer(500, "", page), false},
	} {
		inBothNestings(t, name, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
			got := g.serve(wrap(func(w http.ResponseWriter, r *http.Request) { c.handler(w, r); g.work(r) })).post(call)
			if c.inTrailer {
				got.header = got.trailer
			}
			equal(g, "calls", got.header.Get(diag.HeaderName), staleLine)
			equal(g, "cured", strings.Contains(got.body, `"error"`), !c.inTrailer)
		})
	}
}

func TestJSONErrorsAndPanics(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		answered bool
	}{
		"before the first byte": {func(http.ResponseWriter, *http.Request) { panic("boom") }, true},
		"after it":              {func(w http.ResponseWriter, r *http.Request) { answer(200, jsonType, "{")(w, r); panic("boom") }, false},
		"an abort":              {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
	} {
		overBothProtocols(t, name, func(g *rig) {
			var log bytes.Buffer
			g.serve(httpmw.JSONErrors(c.handler, httpmw.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
			resp, err := g.server.Client().Do(g.request(strings.NewReader(call)))
			if g.await(g.done); err == nil {
				resp.Body.Close()
			}
			equal(g, "answered", err == nil, c.answered)
			equal(g, "logged with its stack", strings.Contains(log.String(), "jsonerrors_test.go"), c.answered)
		})
	}
}
