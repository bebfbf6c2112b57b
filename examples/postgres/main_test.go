//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// client is one session.
type client struct {
	*testing.T
	handler http.Handler
	session string
}

func (c *client) send(verb, method, item string) *httptest.ResponseRecorder {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"name":"add","arguments":{"item":%q}}}`, method, item)
	if verb == http.MethodDelete {
		body = ""
	}
	r, w := httptest.NewRequest(verb, "/mcp", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Mcp-Session-Id", c.session)
	c.handler.ServeHTTP(w, r)
	return w
}

func (c *client) call(method, item string) {
	if w := c.send(http.MethodPost, method, item); w.Code != http.StatusOK || !strings.Contains(w.Header().Get("X-Mcp-Diag"), "read(id)") {
		c.Fatalf("%s: %d %v", method, w.Code, w.Header())
	}
}

// interrupted lets another request run between a load and its save.
type interrupted struct {
	carts
	afterLoad func()
}

func (s *interrupted) Load(ctx context.Context, id string) (*Cart, error) {
	cart, err := s.carts.Load(ctx, id)
	if other := s.afterLoad; other != nil {
		s.afterLoad = nil
		other()
	}
	return cart, err
}

func TestOnAPrimaryWithAHotStandby(t *testing.T) {
	primaryURL, standbyURL := startCluster(t)
	split, err := connect(t.Context(), primaryURL, standbyURL)
	check(t, err)
	defer split.primary.Close()
	defer split.reader.Close()
	onPrimary, optimistic := carts{split.primary, split.primary, false}, carts{split.primary, split.primary, true}

	stalled := func(c *client, _ *interrupted) {
		stall(c.T, split, func() {
			c.call("tools/call", "pear")
			c.call("ping", "")
		})
	}
	caughtUp := func(c *client, _ *interrupted) {
		c.call("tools/call", "pear")
		catchUp(c.T, split)
	}
	racing := func(c *client, s *interrupted) {
		s.afterLoad = func() { c.call("tools/call", "fig") }
		c.call("tools/call", "pear")
	}
	for _, tc := range []struct {
		name  string
		store carts
		run   func(*client, *interrupted)
		want  analyzer.Kind // empty for a healthy system
		items int
	}{
		{"the standby lags", split, stalled, analyzer.StaleRead, 2},
		{"the standby keeps up", split, caughtUp, "", 2},
		{"the standby lags, and is not read", onPrimary, stalled, "", 2},
		{"two saves race", onPrimary, racing, analyzer.LostUpdate, 2},
		{"two optimistic saves race", optimistic, racing, "", 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			spans := spantest.New(t)
			otel.SetTracerProvider(spans.Provider)
			store := &interrupted{carts: tc.store}
			handler := newHandler(store)
			for range 5 {
				c := &client{T: t, handler: handler}
				c.session = c.send(http.MethodPost, "initialize", "").Header().Get("Mcp-Session-Id")
				catchUp(t, split)
				c.call("tools/call", "apple") // jsonb puts shorter keys first, and Go sorts them by letter
				catchUp(t, split)
				tc.run(c, store)
				c.call("ping", "")
				if cart, err := onPrimary.Load(t.Context(), c.session); err != nil || len(cart.Items) != tc.items {
					t.Errorf("the cart holds %v, %v", cart, err)
				}
				c.send(http.MethodDelete, "", "")
				catchUp(t, split)
				if w := c.send(http.MethodPost, "ping", ""); w.Header().Get("X-Mcp-Diag") != "read(id)[miss]" {
					t.Errorf("after the delete: %v", w.Header())
				}
			}
			report := spans.Analyze(t)
			healthy := report.Verdict == analyzer.OK && len(report.Findings) == 0
			found := len(report.Findings) == 1 && report.Findings[0].Kind == tc.want && report.Findings[0].Confidence == analyzer.Confirmed
			if tc.want == "" && !healthy || tc.want != "" && (!found || report.Findings[0].Count != 5) {
				t.Errorf("want %q, got %s\n%+v", tc.want, report.Headline, report.Findings)
			}
		})
	}
}
