package httpmw_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2/memstore"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/scswrap"
)

const initialize = `{"jsonrpc":"2.0","id":7,"method":"initialize"}`

// shown returns all that the response says about store calls, wherever it says it.
func (r result) shown() string {
	_, comment, _ := strings.Cut(r.body, diag.HeaderName+": ")
	return strings.TrimSpace(r.header.Get(diag.HeaderName) + " " + r.trailer.Get(diag.HeaderName) + comment)
}

// lookUp is a handler that reads one key, before and after it has begun to reply.
func (g *rig) lookUp(key string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _, _ = g.store.Read(r.Context(), key)
		answer(200, sseType, replyEvent)(w, r)
		_, _, _ = g.store.Read(r.Context(), key)
	}
}

func TestMadeUpSessionIDShowsNoOtherKey(t *testing.T) {
	const user = "550e8400-e29b-41d4-a716-446655440000"
	for key, ids := range map[string][]string{
		"user:alice@example.com": {"", session, "alice@example.com", "user:alice@example.com", "com"},
		"alice@example.com":      {"alice@example.com"},
		"alice":                  {"alice"},
		"user:" + user:           {user, "user:" + user},
	} {
		for _, opts := range [][]httpmw.Option{nil, {httpmw.WithSSEComment()}} {
			g := newRig(t)
			g.run(func(w http.ResponseWriter, r *http.Request) {
				w.Header()["Mcp-Session-Id"] = r.Header["Mcp-Session-Id"] // as many servers echo it
				g.lookUp(key)(w, r)
			}, opts...)
			for _, id := range ids {
				for _, body := range []string{call, initialize, "user=alice"} {
					equal(t, fmt.Sprintln(key, id, body), g.post(body, "Mcp-Session-Id", id).shown(), "")
				}
			}
		}
	}
}

func TestRouteThatIsNotMCPShowsNothing(t *testing.T) {
	g := newRig(t)
	g.run(g.working(answer(200, "text/html", page)))
	get := g.request(nil)
	get.Method = http.MethodGet
	for _, got := range []result{g.post("user=alice"), g.post(`{"user":"alice","method":"password"}`), g.do(get)} {
		equal(t, "headers", got.shown()+got.header.Get(diag.InstanceHeaderName), "")
	}
}

func TestCookieSessionCannotPassForAnMCPSession(t *testing.T) {
	g, token := newRig(t), random.Text()
	store := scswrap.Wrap(memstore.NewWithCleanupInterval(0))
	g.run(func(_ http.ResponseWriter, r *http.Request) {
		_ = store.CommitCtx(r.Context(), token, []byte("no such user"), time.Now().Add(time.Hour))
	})
	equal(t, "calls", g.post(call, "Mcp-Session-Id", token).shown(), "")
}

func TestOtherCallsLeaveNoTrace(t *testing.T) {
	g := newRig(t)
	got := g.run(func(w http.ResponseWriter, r *http.Request) {
		others := func() {
			for i := range 300 {
				saveAndReload(r.Context(), g.store, fmt.Sprint("user:", i))
			}
		}
		others()
		g.work(r)
		others()
		answer(200, jsonType, reply)(w, r)
		others()
	}).post(call)
	equal(t, "calls", got.shown(), staleLine)
	equal(t, "length", got.header.Get("Content-Length"), fmt.Sprint(len(reply)))
}

func TestSessionPrefixIsLearnedOrNamed(t *testing.T) {
	// The id is a counter in the last case, which only its own instance can vouch for.
	for _, id := range []string{random.Text(), "41"} {
		for _, named := range []bool{false, true} {
			g := newRig(t)
			if named {
				g.store = storewrap.Wrap(replica, storewrap.WithSessionPrefix("session:"))
			}
			g.run(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				sent := r.Header.Get("Mcp-Session-Id")
				if sent == "" {
					w.Header().Set("Mcp-Session-Id", id)
					_ = g.store.Write(r.Context(), "session:"+id, idle, 0)
					return
				}
				_, _, _ = g.store.Read(r.Context(), "user:"+sent)
				saveAndReload(r.Context(), g.store, "session:"+sent)
			})
			equal(t, "another instance's session, before any initialize", g.post(call).shown() == staleLine, named)
			equal(t, "initialize", g.post(initialize, "Mcp-Session-Id", "").shown(), "write(id)=142B")
			equal(t, "its session", g.post(call, "Mcp-Session-Id", id).shown(), staleLine)
			equal(t, "another instance's session", g.post(call, "Mcp-Session-Id", random.Text()).shown() == staleLine, named || id != "41")
			equal(t, "an id of another shape", g.post(call).shown() == staleLine, named)
			equal(t, "a word that was not issued", g.post(call, "Mcp-Session-Id", "alice").shown(), "")
		}
	}
}

func TestTokenFromTheEnvironmentShowsEveryCall(t *testing.T) {
	t.Setenv("MCPDIAG_TOKEN", "s3cret")
	g := newRig(t)
	g.run(g.working(func(_ http.ResponseWriter, r *http.Request) { _, _, _ = g.store.Read(r.Context(), "user:alice") }))
	equal(t, "the holder", g.post("user=alice", httpmw.TokenHeader, "s3cret").shown(), staleLine+" read(k1)=142B")
	equal(t, "a wrong token", g.post(call, httpmw.TokenHeader, "s3cre").shown(), staleLine)
	equal(t, "no token", g.post(call).shown(), staleLine)
}

func TestErrorAfterTheClientLeftSaysSo(t *testing.T) {
	for leavesFirst, want := range map[bool]string{true: "client-left", false: ""} {
		g := newRig(t)
		ctx, leave := context.WithCancel(context.Background())
		g.observe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if leavesFirst {
				leave()
			}
			answer(503, "text/plain", "context canceled")(w, r)
			leave()
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(call)).WithContext(ctx))
		leave()
		g.expect("mcpdiag.outcome", "error", "mcpdiag.reason", want, "gen_ai.tool.name", "search")
	}
}
