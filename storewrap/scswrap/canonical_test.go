package scswrap_test

import (
	"encoding/gob"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/alexedwards/scs/v2/memstore"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap/scswrap"
)

type cart struct {
	Items map[string]int
	Since time.Time
	Note  *string `json:"-"`
}

func TestFingerprintFollowsContentAndNotMapOrder(t *testing.T) {
	gob.Register(cart{})
	store, deadline := scswrap.Wrap(memstore.NewWithCleanupInterval(0)), time.Now().Add(time.Hour)
	fingerprint := func(apples, pears int, note string) (_ diag.ID, encoding string) {
		data, err := scs.GobCodec{}.Encode(deadline, map[string]any{
			"user": "ada", "admin": true, "visits": 3, "raw": []byte{1},
			"cart": cart{map[string]int{"apples": apples, "pears": pears, "plums": 9}, deadline, &note},
		})
		if err != nil {
			t.Fatal(err)
		}
		ctx, recorder := request()
		_ = store.CommitCtx(ctx, "token", data, deadline)
		_, _, _ = store.FindCtx(ctx, "token")
		line := recorder.Line(nil)
		if line[0].Value != line[1].Value || int(line[0].Size) != len(data) {
			t.Fatalf("%d bytes are recorded as %v", len(data), line)
		}
		return line[0].Value, string(data)
	}
	want, _ := fingerprint(1, 2, "a")
	encodings := map[string]bool{}
	for range 50 {
		got, encoding := fingerprint(1, 2, "a")
		encodings[encoding] = true
		if got != want {
			t.Fatal("the same session has two fingerprints")
		}
	}
	swapped, _ := fingerprint(2, 1, "a")
	noted, _ := fingerprint(1, 2, "b")
	if len(encodings) < 2 || swapped == want || noted == want {
		t.Errorf("%d encodings; fingerprints %s, and %s and %s after a change", len(encodings), want, swapped, noted)
	}
}
