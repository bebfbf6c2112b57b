package storewrap_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// recorded returns one attribute of each store span.
func recorded(spans *spantest.Recorder, name string) (values []string) {
	for _, span := range spans.Spans() {
		if !strings.HasPrefix(span.Name(), "store ") {
			continue
		}
		value := ""
		for _, kv := range span.Attributes() {
			if string(kv.Key) == name {
				value = fmt.Sprint(kv.Value.AsInterface())
			}
		}
		values = append(values, value)
	}
	return values
}

// serve runs do as the handler of an MCP request with that session id.
func serve(spans *spantest.Recorder, id string, do func(context.Context)) {
	r := httptest.NewRequest(http.MethodPost, "/mcp", nil)
	r.Header.Set("Mcp-Session-Id", id)
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { do(r.Context()) })
	httpmw.NewHandler(handler, httpmw.WithTracerProvider(spans.Provider)).ServeHTTP(httptest.NewRecorder(), r)
}

func TestAKeyIsNamedAlikeInEveryCall(t *testing.T) {
	t.Setenv("MCPDIAG_SECRET", "")
	id, value := random.Text(), []byte("482913")
	for key, guessable := range map[string]bool{"otp:user:734112": true, "session:" + id: false} {
		spans := spantest.New(t)
		store := storewrap.Wrap(newMemory(), storewrap.WithTracerProvider(spans.Provider))
		write := func(ctx context.Context) { _ = store.Write(ctx, key, value, 0) }
		write(context.Background())
		for _, sent := range []string{"", id, random.Text(), key, "734112", "user:734112"} {
			serve(spans, sent, write)
		}
		for name, plain := range map[string]string{
			attr.Key: diag.Pseudonym(key).String(), attr.Fingerprint: diag.Fingerprint(key, value).String(), attr.LocalKey: "",
		} {
			values := recorded(spans, name)
			for _, got := range values {
				if got != values[0] || (got != plain) != guessable {
					t.Fatalf("%s of %s: %q, where the plain form is %q", name, key, values, plain)
				}
			}
		}
	}
}

func TestCallWithoutTheRequestsContextNamesItsKeysSession(t *testing.T) {
	id, spans := random.Text(), spantest.New(t)
	store := storewrap.Wrap(newMemory(), storewrap.WithTracerProvider(spans.Provider))
	serve(spans, id, func(context.Context) {
		for _, key := range []string{id, "session:" + id, "app:{" + id + "}:cart", "session:" + random.Text()} {
			_ = store.Delete(context.Background(), key)
		}
	})
	serve(spans, "alice@example.com", func(context.Context) { _ = store.Delete(context.Background(), "alice@example.com") })
	own := diag.Pseudonym(id).String()
	if got, want := fmt.Sprintf("%q", recorded(spans, attr.Session)), fmt.Sprintf("%q", []string{own, own, own, "", ""}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestStoresAreNumberedByWrapperOrNamespace(t *testing.T) {
	spans := spantest.New(t)
	traced, named := storewrap.WithTracerProvider(spans.Provider), storewrap.WithNamespace(random.Text())
	for _, opts := range [][]storewrap.Option{{traced}, {traced}, {traced, named}, {traced, named}} {
		_ = storewrap.Wrap(newMemory(), opts...).Delete(context.Background(), session)
	}
	if n := recorded(spans, attr.Store); n[0] == n[1] || n[1] == n[2] || n[2] != n[3] {
		t.Errorf("numbers %q", n)
	}
}

func TestTimeoutIsNotARefusal(t *testing.T) {
	for _, c := range []struct {
		err     error
		timeout time.Duration
		want    string
	}{
		{fmt.Errorf("redis: %w", context.DeadlineExceeded), time.Hour, "delete(id)[err,timeout]"},
		{&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}, time.Hour, "delete(id)[err,timeout]"},
		{errors.New("canceling statement"), -1, "delete(id)[err,timeout]"},
		{&net.OpError{Op: "dial", Err: errRefused}, time.Hour, "delete(id)[err]"},
	} {
		m, r, spans := newMemory(), newRequest(t), spantest.New(t)
		m.hook = func(string) error { return c.err }
		ctx, cancel := context.WithTimeout(r.ctx, c.timeout)
		_ = storewrap.Wrap(m, storewrap.WithTracerProvider(spans.Provider)).Delete(ctx, session)
		cancel()
		r.expectHeader(c.want)
		if got := recorded(spans, attr.ErrorType)[0]; (got == attr.Timeout) != strings.Contains(c.want, "timeout") {
			t.Errorf("%v has the type %s", c.err, got)
		}
	}
}

func TestOptionsThatWouldDoNothingPanic(t *testing.T) {
	for name, setUp := range map[string]func(){
		"WithReadYourWrites": func() { storewrap.NewObserver(storewrap.WithReadYourWrites()) },
		"WithBufferWindow":   func() { storewrap.NewObserver(storewrap.WithBufferWindow(time.Minute)) },
		"WithShadowReads":    func() { storewrap.Wrap(newMemory(), storewrap.WithShadowReads()) },
		"WithToken":          func() { httpmw.NewHandler(nil, httpmw.WithUpstream(), httpmw.WithToken("t")) },
		"NewHandler":         func() { httpmw.JSONErrors(nil, httpmw.WithToken("t")) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message := fmt.Sprint(recover()); !strings.Contains(message, name) {
					t.Errorf("panic: %s", message)
				}
			}()
			setUp()
		})
	}
}
