package collect_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/collect"
)

type fillable struct{ full bool }

func (d *fillable) Write(p []byte) (int, error) {
	if d.full {
		return 0, errors.New("disk full")
	}
	return len(p), nil
}

func TestLedgerCountsWhatWasNeverStored(t *testing.T) {
	const first, second = `{"resourceSpans":[1]}`, `{"resourceSpans":[2]}`
	out := &fillable{full: true}
	ledger := collect.NewLedger(out)
	handler := collect.NewHandler(ledger, ledger.Refused)
	sendAndExpect := func(want string, bodies ...string) {
		t.Helper()
		for _, body := range bodies {
			post(handler, jsonType, "", strings.NewReader(body))
		}
		if got := fmt.Sprint(ledger.Lost()); got != want {
			t.Errorf("lost %s, want %s", got, want)
		}
	}
	sendAndExpect("[refused 2 batches of spans (44 bytes) that could not be stored: disk full]", first, second, first)
	out.full = false
	sendAndExpect("[refused 1 batch of spans (22 bytes) that could not be stored: disk full]", first, first)
	sendAndExpect("[]", second, "junk")
	if notices := ledger.Notices(); len(notices) != 1 || !strings.Contains(notices[0], "not an OTLP trace batch") {
		t.Errorf("notices %q", notices)
	}

	huge := httptest.NewRequest(http.MethodPost, collect.Path, nil)
	huge.ContentLength = collect.MaxBody + 1
	huge.Header.Set("Content-Type", jsonType)
	handler.ServeHTTP(httptest.NewRecorder(), huge)
	sendAndExpect("[refused 1 batch of spans as too large]")
}
