package otlpsend_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpdiag/mcpdiag/internal/otlpsend"
)

func export(receiver http.HandlerFunc) error {
	server := httptest.NewServer(receiver)
	defer server.Close()
	exporter, err := otlpsend.NewExporter(server.URL)
	if err != nil {
		return err
	}
	return exporter.ExportSpans(context.Background(), tracetest.SpanStubs{{Name: "ping"}}.Snapshots())
}

func TestAnswers(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=a, Authorization=Basic%20YQ==")
	for want, statuses := range map[string][]int{
		"<nil>":                  {503, 429, 200},
		"401 Unauthorized":       {502, 401},
		"307 Temporary Redirect": {307},
	} {
		var posts atomic.Int32
		err := export(func(w http.ResponseWriter, r *http.Request) {
			var batch tracepb.TracesData
			body, _ := io.ReadAll(r.Body)
			if proto.Unmarshal(body, &batch) != nil || !strings.Contains(batch.String(), `"ping"`) || r.Header.Get("Authorization") != "Basic YQ==" {
				t.Errorf("received %v with %v", &batch, r.Header)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(statuses[posts.Add(1)-1])
		})
		if !strings.Contains(fmt.Sprint(err), want) || int(posts.Load()) != len(statuses) {
			t.Errorf("%v: %v after %d posts", statuses, err, posts.Load())
		}
	}
}

func TestEndlessAnswerIsCutShort(t *testing.T) {
	err := export(func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 4096))
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestMalformedHeadersAreNotQuoted(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "Bearer s3cret")
	if err := export(nil); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Error(err)
	}
}
