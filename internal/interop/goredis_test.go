package interop_test

import (
	"context"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

func TestHookSeesAReadIntoABuffer(t *testing.T) {
	const session = "0123456789abcdef-session"
	client, recorder := redistest.Start(t).Client(t), capture.NewRecorder(nil, false)
	client.Set(context.Background(), session, "old", 0)
	recorder.SetSession(session)
	client.AddHook(goredis.NewHook())
	client.GetToBuffer(capture.NewContext(context.Background(), recorder), session, make([]byte, 16))
	if got := recorder.Line(nil).String(); got != "read(id)=3B" {
		t.Errorf("recorded %s", got)
	}
}
