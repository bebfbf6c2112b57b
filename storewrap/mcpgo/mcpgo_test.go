package mcpgo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap/mcpgo"
)

func TestManagers(t *testing.T) {
	for want, inner := range map[string]server.SessionIdManager{
		"": &server.StatelessSessionIdManager{},
		"write(k1)[opaque] exists(k1)[opaque] delete(k1)[opaque] exists(k1)[opaque]":      &server.StatelessGeneratingSessionIdManager{},
		"write(k1)[opaque] exists(k1)[opaque] delete(k1)[opaque] exists(k1)[miss,opaque]": &server.InsecureStatefulSessionIdManager{},
	} {
		recorder := capture.NewRecorder(nil, false)
		resolver := mcpgo.WrapResolver(server.NewDefaultSessionIdManagerResolver(inner))
		manager := resolver.ResolveSessionIdManager(httptest.NewRequestWithContext(capture.NewContext(context.Background(), recorder), http.MethodPost, "/", nil))
		id := manager.Generate()
		_, _ = manager.Validate(id)
		_, _ = manager.Terminate(id)
		_, _ = manager.Validate(id)

		wantTerminated, _ := inner.Validate(id)
		if terminated, err := resolver.ResolveSessionIdManager(nil).Validate(id); terminated != wantTerminated || err != nil {
			t.Errorf("%T: outside a request, Validate = %v, %v", inner, terminated, err)
		}
		if got := recorder.Line(nil).String(); got != want {
			t.Errorf("%T: got %s, want %s", inner, got, want)
		}
	}
}

type failing struct {
	server.SessionIdManager
	err error
}

func (f failing) Validate(string) (bool, error) { return false, f.err }

func TestValidateTellsAnOutageFromAnUnknownID(t *testing.T) {
	const id, miss, outage = "connection", "exists(k1)[miss,opaque]", "exists(k1)[err,opaque]"
	_, malformed := new(server.InsecureStatefulSessionIdManager).Validate(id)
	for err, want := range map[error]string{
		malformed:                                     miss,
		errors.New("session not found: " + id):        miss,
		errors.New("lookup: redis: nil"):              miss,
		fmt.Errorf("invalid session: %w", io.EOF):     outage,
		errors.New("dial tcp: connection refused"):    outage,
		errors.New("LOADING Redis is loading a dump"): outage,
		errors.New("something else"):                  "",
	} {
		recorder := capture.NewRecorder(nil, false)
		request := httptest.NewRequestWithContext(capture.NewContext(context.Background(), recorder), http.MethodPost, "/", nil)
		_, _ = mcpgo.WrapResolver(server.NewDefaultSessionIdManagerResolver(failing{err: err})).ResolveSessionIdManager(request).Validate(id)
		if got := recorder.Line(nil).String(); got != want {
			t.Errorf("%v: got %q, want %q", err, got, want)
		}
	}
}
