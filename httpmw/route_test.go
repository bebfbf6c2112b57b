package httpmw_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// site has an MCP endpoint that keeps sessions under a prefix, and other routes on the same store.
type site struct {
	*rig
	handler http.Handler
	issued  string
	during  func(ctx context.Context) // the calls of the next request, in place of the usual ones
}

func newSite(t *testing.T, prefix string) *site {
	s := &site{rig: newRig(t)}
	s.handler = s.observe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == initialize && r.URL.Path == "/mcp" {
			s.issued = random.Text()
			w.Header().Set("Mcp-Session-Id", s.issued)
		}
		if s.during != nil {
			s.during(r.Context())
		} else {
			_ = s.store.Write(r.Context(), prefix+s.issued, idle, 0)
		}
		w.WriteHeader(http.StatusOK)
	}))
	return s
}

// send returns the calls in the header.
func (s *site) send(path, body, id string, during func(context.Context)) string {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	setHeaders(r.Header, []string{"Mcp-Session-Id", id})
	s.during = during
	s.handler.ServeHTTP(w, r)
	return w.Header().Get(diag.HeaderName)
}

func reads(store storewrap.Store, keys ...string) func(context.Context) {
	return func(ctx context.Context) {
		for _, key := range keys {
			_, _, _ = store.Read(ctx, key)
		}
	}
}

// plainSpans counts the spans that name key by its plain hash.
func (s *site) plainSpans(key string) (n int) {
	for _, span := range s.spans.Ended() {
		for _, kv := range span.Attributes() {
			if kv.Key == attr.Key && kv.Value.AsString() == diag.Pseudonym(key).String() {
				n++
			}
		}
	}
	return n
}

func TestOnlyTheEndpointAndItsLayoutCount(t *testing.T) {
	for _, prefix := range []string{"", "session:"} {
		s, user := newSite(t, prefix), random.Text()
		counts := func(ctx context.Context) {
			reads(s.store, "alice")(ctx)
			_ = s.store.Write(ctx, "alice", idle, 0)
		}
		for _, when := range []string{"before initialize", "after it"} {
			equal(t, when+", a random key", s.send("/login", call, user, reads(s.store, user)), "")
			equal(t, when+", a word", s.send("/login", call, "alice", counts), "")
			equal(t, when+", beside a session's key", strings.Count(s.send("/mcp", call, user, reads(s.store, "session:"+user, user)), "read") < 2, true)
			s.send("/mcp", initialize, "", nil)
		}
		users, short := storewrap.Wrap(storewrap.Funcs{ReadFunc: func(context.Context, string) ([]byte, bool, error) { return full, true, nil }}), "9f9f5111f7b27a78"
		equal(t, "another store", s.send("/mcp", call, user, reads(users, prefix+user)), "")
		equal(t, "another shape", s.send("/mcp", call, short, reads(s.store, prefix+short)), "")
		equal(t, "another prefix", s.send("/mcp", call, user, reads(s.store, user)) == "", prefix != "")
		equal(t, "another path", s.send("/login", call, s.issued, reads(s.store, prefix+s.issued)), "")
		equal(t, "another instance's session", s.send("/mcp", call, user, reads(s.store, prefix+user)), "read(id)=142B")
	}
}

func TestOnlyKeysOfSessionsArePlain(t *testing.T) {
	prefix := random.Text()[:6] + "-state:"
	s := newSite(t, prefix)
	s.send("/mcp", initialize, "", nil)
	equal(t, "a write before the id was issued", s.plainSpans(prefix+s.issued), 1)

	foreign, swept, user := random.Text(), random.Text(), random.Text()
	s.send("/mcp", call, foreign, reads(s.store, "cart:"+foreign, prefix+foreign))
	reads(s.store, "cart:"+foreign, prefix+swept)(context.Background())
	equal(t, "another key of another instance's session", s.plainSpans("cart:"+foreign), 2)
	equal(t, "a call with no request", s.plainSpans(prefix+swept), 1)

	s.send("/mcp", call, user, reads(s.store, "otp:"+user))
	equal(t, "a key passed off as a session's", s.plainSpans("otp:"+user), 0)
	s.send("/mcp", call, user, reads(s.store, prefix+user, "otp:"+user))
	equal(t, "a key that has had the secret", s.plainSpans("otp:"+user), 0)
}

func TestLayoutIsLearnedFromAnInitializeThatDropsItsContext(t *testing.T) {
	prefix := random.Text()[:6] + "-state:"
	s := newSite(t, prefix)
	for range 2 {
		s.send("/mcp", initialize, "", func(context.Context) { _ = s.store.Write(context.Background(), prefix+s.issued, idle, 0) })
	}
	equal(t, "the second session", s.plainSpans(prefix+s.issued), 1)
}
