package interop_test

import (
	"context"
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"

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

func TestFullDuplexCallsAreNotOrdered(t *testing.T) {
	client, recorder := redistest.Start(t).Client(t), capture.NewRecorder(nil, false)
	client.AddHook(goredis.NewHook())
	pipeliner, err := client.AutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: true})
	if err != nil {
		t.Fatal(err)
	}
	ctx := capture.NewContext(context.Background(), recorder)
	if err := errors.Join(pipeliner.Set(ctx, "k", "new", 0).Err(), pipeliner.Get(ctx, "k").Err(), client.Get(ctx, "k").Err()); err != nil {
		t.Fatal(err)
	}
	if got := recorder.Line(nil).String(); got != "write(k1)=3B[opaque] read(k1)=3B[opaque] read(k1)=3B" {
		t.Errorf("recorded %s", got)
	}
}
