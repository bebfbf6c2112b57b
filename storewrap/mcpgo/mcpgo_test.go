package mcpgo_test

import (
	"context"
	"encoding/json"
	"errors"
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

func TestEventStore(t *testing.T) {
	recorder := capture.NewRecorder(nil, false)
	ctx, store := capture.NewContext(context.Background(), recorder), mcpgo.WrapEventStore(server.NewInMemoryEventStore())
	first, _ := store.StoreEvent(ctx, "session", "stream", json.RawMessage("1"))
	_, _ = store.StoreEvent(ctx, "session", "stream", json.RawMessage("22"))
	var replayed string
	_, err := store.ReplayEventsAfter(ctx, "session", first, func(_ string, message json.RawMessage) error {
		replayed += string(message)
		return io.ErrClosedPipe
	})
	if replayed != "22" || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("replayed %q, %v", replayed, err)
	}
	_ = store.PurgeSession(ctx, "session")
	if _, err := store.ReplayEventsAfter(ctx, "session", first, nil); !errors.Is(err, server.ErrUnknownEventID) {
		t.Errorf("after the purge: %v", err)
	}
	const want = "write(k1)=1B[append] write(k1)=2B[append] read(k2)[append] delete(k2)[append] read(k2)[miss,append]"
	if got := recorder.Line(nil).String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
