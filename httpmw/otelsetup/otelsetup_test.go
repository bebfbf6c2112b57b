package otelsetup_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/httpmw/otelsetup"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// serveOneRequest sets tracing up, serves a request whose traceparent is unsampled, and shuts down.
func serveOneRequest(t *testing.T) {
	t.Helper()
	shutdown, err := otelsetup.Start()
	if err != nil {
		t.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	r.Header.Set("Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00")
	httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
	})).ServeHTTP(httptest.NewRecorder(), r)
	if err := shutdown(context.Background()); err != nil {
		t.Fatal(err)
	}
}

func TestSpansReachCollect(t *testing.T) {
	var file bytes.Buffer
	var got http.Header
	receiver := collect.NewHandler(&file, func(err error) { t.Error(err) })
	server := httptest.NewTLSServer(http.StripPrefix("/otlp", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got = r.Header
		receiver.ServeHTTP(w, r)
	})))
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL+"/otlp/")
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", authority)
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "team=red%20one")
	t.Setenv("OTEL_SERVICE_NAME", "orders")
	serveOneRequest(t)
	server.Close()

	if got.Get("Team") != "red one" || got.Get("Content-Encoding") != "gzip" || !strings.Contains(file.String(), `"orders"`) {
		t.Errorf("header %v, spans %s", got, &file)
	}
	if n := spantest.Analyze(t, file.Bytes()).Summary.Requests; n != 1 {
		t.Errorf("%d requests arrived", n)
	}
}

func TestVariablesTurnExportOff(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("spans were sent") }))
	defer server.Close()
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none", "OTEL_TRACES_SAMPLER": "always_off"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
			t.Setenv(name, value)
			serveOneRequest(t)
		})
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_TRACES_EXPORTER": "zipkin", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_ENDPOINT": "user:hunter2@localhost:4318",
		"OTEL_EXPORTER_OTLP_COMPRESSION": "zstd", "OTEL_EXPORTER_OTLP_TIMEOUT": "5s", "OTEL_EXPORTER_OTLP_HEADERS": "hunter2",
		"OTEL_EXPORTER_OTLP_CERTIFICATE": "otelsetup.go", "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": "missing.pem",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			_, err := otelsetup.Start()
			if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheProgramsOwnProviderStays(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	serveOneRequest(t)
	ours, own := otel.GetTracerProvider(), sdktrace.NewTracerProvider()
	defer otel.SetTracerProvider(ours)
	otel.SetTracerProvider(own)
	if _, err := otelsetup.Start(); err == nil || otel.GetTracerProvider() != own {
		t.Errorf("the provider was replaced, with the error %v", err)
	}
}

func TestTheCoreLinksNoExporter(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "..", "../../storewrap").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"otel/exporters", "otel/sdk", "protobuf", "grpc"} {
		if bytes.Contains(packages, []byte(heavy)) {
			t.Errorf("httpmw and storewrap import %s", heavy)
		}
	}
}
