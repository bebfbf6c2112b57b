package httpmw_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// unwrapOnly is middleware's writer that leaves Flush and Hijack to ResponseController.
type unwrapOnly struct{ http.ResponseWriter }

func (w unwrapOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func behindUnwrap(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(unwrapOnly{w}, r) })
}

func TestHeaderNeedsNoOptionAndNoTracer(t *testing.T) {
	overBothProtocols(t, "", func(g *rig) {
		g.store = storewrap.Wrap(replica)
		got := g.serve(httpmw.NewHandler(g.working(func(http.ResponseWriter, *http.Request) {}))).post(call)
		equal(g, "header", got.header.Get(diag.HeaderName), staleLine)
		equal(g, "instance", got.header.Get(diag.InstanceHeaderName), capture.Process().String())
		equal(g, "trailers", len(got.trailer), 0)
		equal(g, "length", got.header.Get("Content-Length"), "0")
	})
}

func TestHeaderIsSetAtFirstOutputAndLaterCallsGoInATrailer(t *testing.T) {
	for name, commit := range map[string]func(http.ResponseWriter){
		"WriteHeader": func(w http.ResponseWriter) { w.WriteHeader(http.StatusAccepted) },
		"Write":       func(w http.ResponseWriter) { _, _ = w.Write([]byte(reply)) },
		"WriteString": func(w http.ResponseWriter) { _, _ = io.WriteString(w, reply) },
		"ReadFrom":    func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(reply)) },
		"Flush":       func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"controller":  flush,
	} {
		overBothProtocols(t, name, func(g *rig) {
			h := g.observe(g.working(func(w http.ResponseWriter, r *http.Request) {
				commit(w)
				_ = g.store.Write(r.Context(), session, idle, 0)
			}))
			if name == "controller" {
				h = behindUnwrap(h)
			}
			got := g.serve(h).post(call)
			equal(g, "header", got.header.Get(diag.HeaderName), staleLine)
			equal(g, "trailer", got.trailer.Get(diag.HeaderName), staleLine+" write(id)=142B")
			equal(g, "spans", len(g.spans.Ended()), 5)
		})
	}
}

func TestLateCallsInAnSSEComment(t *testing.T) {
	for body, want := range map[string]string{
		replyEvent:       replyEvent + ": X-Mcp-Diag: " + staleLine + "\n\n",
		"data: " + reply: "data: " + reply, // a comment would join the open line
	} {
		overBothProtocols(t, "", func(g *rig) {
			got := g.run(func(w http.ResponseWriter, r *http.Request) {
				answer(200, sseType, body)(w, r)
				g.work(r)
			}, httpmw.WithSSEComment()).post(call)
			equal(g, "body", got.body, want)
			equal(g, "a trailer instead", len(got.trailer) > 0, body == want)
		})
	}
}

func TestLateCallsLeaveAFixedLengthAlone(t *testing.T) {
	overBothProtocols(t, "", func(g *rig) {
		got := g.run(func(w http.ResponseWriter, r *http.Request) {
			answer(200, sseType, "data: {}\n\n", "Content-Length", "10")(w, r)
			g.work(r)
		}, httpmw.WithSSEComment()).post(call)
		equal(g, "body", got.body, "data: {}\n\n")
		equal(g, "length", got.header.Get("Content-Length"), "10")
	})
}

func TestHeaderOfManyCallsStaysSmall(t *testing.T) {
	g := newRig(t)
	header := g.run(func(_ http.ResponseWriter, r *http.Request) {
		for i := range 2000 {
			_, _, _ = g.store.Read(r.Context(), "other")
			if i == 1000 {
				g.work(r)
			}
		}
	}, httpmw.WithToken("t")).post(call, httpmw.TokenHeader, "t").header.Get(diag.HeaderName)
	if len(header) > 1000 || !strings.Contains(header, staleLine) || !strings.Contains(header, "-more") {
		t.Errorf("%d bytes: %s", len(header), header)
	}
	equal(t, "spans", len(g.spans.Ended()), 2004)
}

func TestIssuedSessionIsTheRequestsOwn(t *testing.T) {
	for _, sent := range []string{"", "a-session-that-ended"} {
		g := newRig(t)
		got := g.run(g.working(answer(200, jsonType, reply, "Mcp-Session-Id", session))).
			post(`{"id":7,"method":"initialize"}`, "Mcp-Session-Id", sent)
		equal(t, "header", got.header.Get(diag.HeaderName), staleLine)
		g.expect("mcp.session.id", diag.Pseudonym(session).String())
	}
}

func TestWhoSeesTheHeader(t *testing.T) {
	staff := httpmw.WithHeaderIf(func(r *http.Request) bool { return r.Header.Get("Role") == "staff" })
	for _, c := range []struct {
		secret string
		header []string
		want   bool
	}{
		{"s3cret", []string{httpmw.TokenHeader, "s3cret"}, true},
		{"s3cret", []string{"Role", "staff"}, true},
		{"s3cret", []string{httpmw.TokenHeader, "s3cre"}, false},
		{"s3cret", nil, false},
		{"", nil, false},
	} {
		g := newRig(t)
		got := g.run(g.working(func(w http.ResponseWriter, r *http.Request) {
			flush(w)
			g.work(r)
		}), staff, httpmw.WithToken(c.secret)).post(call, c.header...)
		for _, shown := range []string{got.header.Get(diag.HeaderName), got.header.Get(diag.InstanceHeaderName), got.trailer.Get(diag.HeaderName)} {
			equal(t, strings.Join(c.header, ": "), shown != "", c.want)
		}
		equal(t, "spans", len(g.spans.Ended()), 7)
	}
}

func TestUpstreamsHeaderPassesAndIsRecorded(t *testing.T) {
	source := diag.NewSource()
	upstream := httptest.NewServer(httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(202, "", "")(w, r)
		saveAndReload(r.Context(), storewrap.Wrap(replica), session)
	}), httpmw.WithSource(source)))
	defer upstream.Close()
	target, _ := url.Parse(upstream.URL)
	overBothProtocols(t, "", func(g *rig) {
		got := g.run(httputil.NewSingleHostReverseProxy(target).ServeHTTP, httpmw.WithUpstream()).post(call)
		equal(g, "trailer", got.trailer.Get(diag.HeaderName), staleLine)
		equal(g, "instance", strings.Join(got.header[diag.InstanceHeaderName], ","), source.Instance().String())
		g.expect("mcpdiag.view", "client", "mcpdiag.outcome", "dropped", "mcpdiag.seq", "",
			"http.response.header.x-mcp-diag", staleLine, "http.response.header.x-mcp-diag-instance", source.Instance().String())
	})
}
