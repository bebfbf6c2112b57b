package gosdk

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// linked returns the recorder that Link gives a handler.
func linked(ctx context.Context, header http.Header) (recorder *capture.Recorder) {
	_, _ = Link(func(ctx context.Context, _ string, _ mcp.Request) (mcp.Result, error) {
		recorder = capture.FromContext(ctx)
		return nil, nil
	})(ctx, "tools/call", &mcp.CallToolRequest{Extra: &mcp.RequestExtra{Header: header}})
	return recorder
}

func TestLinkIgnoresAClientsToken(t *testing.T) {
	initialize := capture.NewRecorder(capture.NewSource(), false)
	session := capture.NewContext(context.Background(), initialize)
	serve := func(header http.Header, do func(*http.Request)) {
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header = header
		NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if linked(session, r.Header) != capture.FromContext(r.Context()) {
				t.Error("the handler got another request's recorder")
			}
			do(r)
		})).ServeHTTP(httptest.NewRecorder(), r)
	}
	sent := http.Header{}
	var seen http.Header
	serve(sent, func(first *http.Request) {
		seen = first.Header
		serve(first.Header, func(*http.Request) {}) // with the token of a running request
	})
	if len(sent) != 0 {
		t.Errorf("the server's header became %v", sent)
	}
	if _, kept := running.Load(seen.Get(linkHeader)); kept {
		t.Error("the token outlived its request")
	}
	late := linked(session, seen)
	key := capture.NewStore(new(capture.StoreConfig)).Key("key")
	if late.Add(&key, "", new(diag.Entry)) != capture.Unrecorded || late.Source() != initialize.Source() {
		t.Error("a late call must belong to its instance, and to no request")
	}
	if linked(session, nil) != initialize {
		t.Error("a request from another transport lost its context")
	}
}

func empty(m *sync.Map) bool {
	for range m.Range {
		return false
	}
	return true
}

func TestEventStore(t *testing.T) {
	recorder, inner := capture.NewRecorder(nil, false), mcp.NewMemoryEventStore(nil)
	ctx, end := context.WithCancel(capture.NewContext(context.Background(), recorder))
	defer end()
	store := WrapEventStore(inner)
	if err := errors.Join(store.Open(ctx, "session", "stream"),
		store.Append(ctx, "session", "stream", []byte("1")),
		store.Append(context.Background(), "session", "stream", []byte("22"))); err != nil {
		t.Fatal(err)
	}
	replay := func() (text string, err error) {
		for data, failure := range store.After(ctx, "session", "stream", -1) {
			text, err = text+string(data), failure
		}
		return text, err
	}
	if text, err := replay(); text != "122" || err != nil {
		t.Errorf("replayed %q, %v", text, err)
	}
	inner.SetMaxBytes(2)
	if _, err := replay(); !errors.Is(err, mcp.ErrEventsPurged) {
		t.Errorf("after the purge: %v", err)
	}
	const want = "write(k1)=1B[append] write(k1)=2B[append] read(k1)[append] read(k1)[miss,append]"
	if got := recorder.Line(nil).String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	// A stream that outlived its request would hang the test.
	for end(); !empty(&store.(*eventStore).openers); {
		runtime.Gosched()
	}
}
