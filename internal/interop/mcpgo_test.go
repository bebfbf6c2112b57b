package interop_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap/mcpgo"
)

func TestMCPGoEventStore(t *testing.T) {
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
