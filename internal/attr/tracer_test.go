package attr_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func TestGlobalProviderMayBeSetLate(t *testing.T) {
	// The global provider is first set once per process, so this takes a fresh one.
	if os.Getenv("FRESH_PROCESS") == "" {
		cmd := exec.CommandContext(context.Background(), os.Args[0], "-test.run", "^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "FRESH_PROCESS=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	tracer, store := attr.NewTracer(nil), storewrap.Wrap(storewrap.Funcs{})
	handler := httpmw.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = store.Delete(r.Context(), "k") }))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, "/", nil))
	if !tracer.Idle() {
		t.Error("the placeholder was not recognized, so spans are started in vain")
	}
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, "/", nil))
	if len(spans.Ended()) != 2 {
		t.Errorf("got %d spans", len(spans.Ended()))
	}
}
