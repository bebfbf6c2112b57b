package wire_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func TestResumptionNamesTheLastWholeEvent(t *testing.T) {
	stream := "id: first\n\n: id: no\nretry: 250\nid: a:b\ndata: " + strings.Repeat("x", 9000) + "\n\nretry: soon\ndata\n\nid: cut\ndata: {"
	for _, lineEnd := range []string{"\n", "\r", "\r\n"} {
		for _, chunk := range []int{1, 7, 1 << 20} {
			var got wire.Resumption
			x := scene{status: 200, content: sseType}.play(true, chunk)
			x.Response.FollowStream(&got)
			writeChunks(x, strings.ReplaceAll(stream, "\n", lineEnd), func() int { return chunk })
			if got.LastID != "a:b" || got.Retry != 250*time.Millisecond {
				t.Errorf("%q in chunks of %d: id %q, retry %v", lineEnd, chunk, got.LastID, got.Retry)
			}
			x.Response.FollowStream(&got)
			writeChunks(x, event(reply), func() int { return chunk })
			if !x.Response.Answered() || got.LastID != "a:b" {
				t.Errorf("%q in chunks of %d: the cut event spoiled the next stream", lineEnd, chunk)
			}
		}
	}
}

func TestEventData(t *testing.T) {
	got := fmt.Sprintf("%s", wire.EventData([]byte(": hi\r\n\r\ndata:[1,\rdata:2]\r\revent: x\ndata:3")))
	if got != "[[1,2] 3]" {
		t.Error(got)
	}
}
