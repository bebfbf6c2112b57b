package httpmw_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
)

func TestFilteredRequestsLeaveOnlyTheirWrites(t *testing.T) {
	s := newShop(t, sdktrace.AlwaysSample(), nil, nil)
	observe := httpmw.NewMiddleware(httpmw.WithTracerProvider(s.provider), httpmw.WithToken("secret"),
		httpmw.WithFilter(func(*http.Request) bool { return true }),
		httpmw.WithFilter(func(r *http.Request) bool { return r.URL.Path != "/healthz" }))
	s.instances = []http.Handler{observe(s)}
	health := observe(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { saveAndReload(r.Context(), s.store, "health") }))
	for range 50 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/healthz", nil)
		r.Header.Set(httpmw.TokenHeader, "secret")
		health.ServeHTTP(w, r)
		equal(t, "headers", len(w.Header()), 0)
	}
	equal(t, "spans", len(s.exported.GetSpans()), 50)
	for _, span := range s.exported.GetSpans() {
		equal(t, "span", span.Name, "store write")
	}
	s.call(0, s.open(), "queue")
	r := s.analyze()
	equal(t, "verdict of "+r.Headline, r.Verdict, analyzer.OK)
	equal(t, "requests", r.Summary.Requests, 2)
}

func TestAReporterHearsOnlyOfSuspiciousRequests(t *testing.T) {
	var reported []string
	reporter := httpmw.WithReporter(func(_ context.Context, r diag.Request, calls diag.Line) {
		reported = append(reported, r.Outcome.String()+": "+calls.String())
	})
	healthy := answer(http.StatusOK, jsonType, reply)
	newRig(t).run(healthy, reporter).post(call)
	g := newRig(t)
	g.run(g.working(answer(http.StatusAccepted, "", "")), reporter).post(call)
	equal(t, "reports", strings.Join(reported, "\n"), "dropped: "+staleLine)
}

func TestJSONErrorsObeysAFilter(t *testing.T) {
	w := httptest.NewRecorder()
	httpmw.JSONErrors(answer(http.StatusBadGateway, "text/html", page), httpmw.WithFilter(func(*http.Request) bool { return false })).
		ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(call)))
	equal(t, "body", w.Body.String(), page)
}

// renamed reads W3C's format from a header of another name, as a host's own propagator might.
type renamed struct{ propagation.TraceContext }

func (renamed) Fields() []string { return []string{"x-parent"} }

func (p renamed) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	return p.TraceContext.Extract(ctx, propagation.MapCarrier{"traceparent": carrier.Get("X-Parent")})
}

func TestPropagators(t *testing.T) {
	const standard, custom, meta = "1111111111111111", "2222222222222222", "3333333333333333"
	parent := func(span string) string { return "00-0af7651916cd43dd8448eb211c80319c-" + span + "-01" }
	hosts := propagation.NewCompositeTextMapPropagator(renamed{}, propagation.Baggage{})
	none := propagation.NewCompositeTextMapPropagator()
	withMeta := `{"jsonrpc":"2.0","method":"ping","params":{"_meta":{"traceparent":"` + parent(meta) + `"}}}`
	for name, c := range map[string]struct {
		global, option     propagation.TextMapPropagator
		body, want, tenant string
	}{
		"none set":          {none, nil, call, standard, ""},
		"global":            {hosts, nil, call, custom, "acme"},
		"global, and _meta": {hosts, nil, withMeta, meta, "acme"},
		"option":            {none, hosts, withMeta, custom, "acme"},
		"empty option":      {hosts, none, withMeta, "0000000000000000", ""},
	} {
		t.Run(name, func(t *testing.T) {
			otel.SetTextMapPropagator(none) // the first one set also backs the default
			otel.SetTextMapPropagator(c.global)
			defer otel.SetTextMapPropagator(none)
			g, tenant := newRig(t), ""
			g.run(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				tenant = baggage.FromContext(r.Context()).Member("tenant").Value()
			}, httpmw.WithPropagators(c.option))
			g.post(c.body, "Traceparent", parent(standard), "X-Parent", parent(custom), "Baggage", "tenant=acme")
			equal(t, "parent", g.span().Parent().SpanID().String(), c.want)
			equal(t, "baggage", tenant, c.tenant)
		})
	}
}
