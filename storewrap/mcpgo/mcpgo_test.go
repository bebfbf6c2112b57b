package mcpgo_test

import (
	"context"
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
