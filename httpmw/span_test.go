package httpmw_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

const (
	headerParent = "00-11111111111111111111111111111111-1111111111111111-01"
	metaCall     = `{"id":7,"method":"ping","params":{"_meta":{"traceparent":"00-22222222222222222222222222222222-2222222222222222-01","tracestate":"a=b"}}}`
)

func TestRequestSpan(t *testing.T) {
	overBothProtocols(t, "", func(g *rig) {
		source := diag.NewSource()
		g.run(g.working(answer(200, jsonType, reply)), httpmw.WithSource(source)).post(call, "Mcp-Protocol-Version", "2025-11-25")
		span, pseudonym := g.span(), diag.Pseudonym(session).String()
		equal(g, "attributes", fmt.Sprint(spantest.Attributes(span)), fmt.Sprint(map[string]string{
			"mcp.method.name": "tools/call", "jsonrpc.request.id": "7", "mcp.session.id": pseudonym, "mcp.protocol.version": "2025-11-25",
			"gen_ai.tool.name": "search", "gen_ai.operation.name": "execute_tool", "http.request.method": "POST",
			"http.response.status_code": "200", "http.response.body.size": "36", "mcpdiag.content_type": jsonType,
			"mcpdiag.outcome": "ok", "mcpdiag.instance": source.Instance().String(), "mcpdiag.seq": "1",
		}))
		equal(g, "attributes", len(span.Attributes()), 13)
		equal(g, "span", fmt.Sprint(span.Name(), " ", span.SpanKind(), span.Status().Code), "tools/call search server Unset")
		previous := span.StartTime()
		for i, op := range g.spans.Ended()[:3] {
			got := spantest.Attributes(op)
			equal(g, "call", fmt.Sprint(got["mcpdiag.seq"], got["mcpdiag.instance"], got["mcp.session.id"]), fmt.Sprint(i+2, source.Instance().String(), pseudonym))
			equal(g, "parent", op.Parent().SpanID(), span.SpanContext().SpanID())
			equal(g, "in order", op.StartTime().Before(previous) || op.EndTime().After(span.EndTime()), false)
			previous = op.EndTime()
		}
	})
}

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		handler http.HandlerFunc
		want    string // outcome, reason and error type
	}{
		"stream":       {call, answer(200, sseType, progress+replyEvent), "ok,,"},
		"batch":        {"[" + notification + "," + call + "]", answer(200, jsonType, "["+reply+"]"), "ok,,"},
		"notification": {notification, answer(202, "", ""), "ok,,"},
		"tool error":   {call, answer(200, jsonType, `{"id":7,"result":{"content":[],"isError":true}}`), "ok,tool-error,tool_error"},
		"empty 202":    {call, answer(202, "", ""), "dropped,,dropped"},
		"empty stream": {call, answer(200, sseType, ""), "dropped,,dropped"},
		"misrouted":    {call, answer(200, jsonType, `[`+reply+`,{"id":8,"result":{}}]`), "misrouted,,misrouted"},
		"error":        {call, answer(200, jsonType, `{"id":7,"error":{"code":-32602,"message":"no"}}`), "error,,-32602"},
		"page":         {call, answer(200, "text/html", page), "error,not-json,not-json"},
		"lost session": {call, refuseUnread, "session-not-found,,404"},
		"compressed":   {call, answer(200, jsonType, "\x1f\x8b", "Content-Encoding", "gzip"), ",compressed,"},
		"resumable":    {call, answer(200, sseType, "id: 1\ndata:\n\n"), ",resumable,"},
		"web form":     {"a=b", answer(200, "text/html", page), ",unseen,"},
	} {
		overBothProtocols(t, name, func(g *rig) {
			g.run(c.handler).post(c.request)
			got := spantest.Attributes(g.span())
			equal(g, "outcome", got["mcpdiag.outcome"]+","+got["mcpdiag.reason"]+","+got["error.type"], c.want)
			equal(g, "status is Error", g.span().Status().Code == codes.Error, got["error.type"] != "")
		})
	}
}

func TestGuessedContentTypeIsRecorded(t *testing.T) {
	overBothProtocols(t, "", func(g *rig) {
		equal(g, "sent", g.run(answer(500, "", page)).post(call).header.Get("Content-Type"), "text/html; charset=utf-8")
		g.expect("mcpdiag.content_type", "text/html; charset=utf-8")
	})
}

func TestClientThatLeftIsNoDrop(t *testing.T) {
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		ctx, leave := context.WithCancel(context.Background())
		g.serve(wrap(g.working(func(_ http.ResponseWriter, r *http.Request) {
			leave()
			g.await(r.Context().Done())
		})))
		if resp, err := g.server.Client().Do(g.request(strings.NewReader(call)).WithContext(ctx)); err == nil {
			resp.Body.Close()
		}
		g.await(g.done)
		g.expect("mcpdiag.outcome", "", "mcpdiag.reason", "client-left")
	})
}

func TestParent(t *testing.T) {
	for _, c := range []struct {
		name, request, header string
		early                 bool // the handler uses the span before it reads the body
		want                  string
	}{
		{"ping", `{"id":7,"method":"ping"}`, headerParent, false, "11 "},
		{"ping", metaCall, "", false, "22 a=b"},
		{"ping", metaCall, headerParent, false, "22 a=b, link 11"},
		{"ping", metaCall, headerParent, true, "11 , link 22"},
		{"ping", strings.Replace(metaCall, "00-2", "nonsense", 1), headerParent, false, "11 "},
	} {
		g := newRig(t)
		g.run(func(w http.ResponseWriter, r *http.Request) {
			if c.early {
				trace.SpanFromContext(r.Context()).AddEvent("early")
			}
			answer(200, jsonType, reply)(w, r)
		}).post(c.request, "Traceparent", c.header)
		span := g.span()
		got := fmt.Sprintf("%.2s %s", span.Parent().SpanID(), span.SpanContext().TraceState())
		for _, link := range span.Links() {
			got += fmt.Sprintf(", link %.2s", link.SpanContext.SpanID())
		}
		equal(t, "parent", got, c.want)
		equal(t, "name", span.Name(), c.name)
	}
}

func TestUnsampledRequestStillHasHeaderAndNumbers(t *testing.T) {
	g := newRig(t)
	g.run(g.working(answer(200, jsonType, reply)), httpmw.WithSource(diag.NewSource()))
	equal(t, "header", g.post(call, "Traceparent", strings.TrimSuffix(headerParent, "1")+"0").header.Get(diag.HeaderName), staleLine)
	equal(t, "spans", len(g.spans.Ended()), 0)
	g.post(call)
	g.expect("mcpdiag.seq", "5")
}

func TestWithOtelHTTP(t *testing.T) {
	for _, side := range []string{"outside", "inside"} {
		overBothProtocols(t, side, func(g *rig) {
			wrap := otelhttp.NewMiddleware("http", otelhttp.WithTracerProvider(g.tp), otelhttp.WithPropagators(propagation.TraceContext{}))
			h := g.working(answer(200, jsonType, reply))
			if side == "outside" {
				g.serve(wrap(g.observe(h)))
			} else {
				g.serve(g.observe(wrap(h)))
			}
			equal(g, "header", g.post(call, "Traceparent", headerParent).header.Get(diag.HeaderName), staleLine)
			span, all := g.span(), g.spans.Ended()
			equal(g, "spans", len(all), 5)
			equal(g, "name", span.Name(), "tools/call search")
			equal(g, "trace", span.SpanContext().TraceID().String(), headerParent[3:35])
			equal(g, "child of otelhttp's span", span.Parent().SpanID() == all[4].SpanContext().SpanID(), side == "outside")
			for _, op := range all[:3] {
				equal(g, "parent of a call", op.Parent().SpanID(), span.SpanContext().SpanID())
			}
		})
	}
}

func TestCompactSpanHoldsWhatChildSpansWould(t *testing.T) {
	run := func(opts ...httpmw.Option) *rig {
		g := newRig(t)
		g.run(func(w http.ResponseWriter, r *http.Request) {
			for i := range 22 {
				saveAndReload(r.Context(), g.store, session[:len(session)-i%2])
			}
			answer(202, "", "")(w, r)
		}, append(opts, httpmw.WithSource(diag.NewSource()))...).post(call)
		return g
	}
	plain, compact := run(), run(httpmw.WithCompactSpans())
	compact.expect("mcp.method.name", "tools/call", "mcpdiag.outcome", "dropped", "mcpdiag.seq", "1")
	span := compact.span()
	line := diag.ParseLine([]byte(spantest.Attributes(span)["mcpdiag.ops"]))
	equal(t, "calls carried", len(line), 64)
	equal(t, "spans, with two calls past the limit", len(compact.spans.Ended()), 3)
	var end diag.Time
	for i, e := range line {
		want := spantest.Attributes(plain.spans.Ended()[i])
		equal(t, "call", fmt.Sprintln(e.Kind, e.Key, e.Size, e.Value, e.Seq+1),
			fmt.Sprintln(want["mcpdiag.op"], want["mcpdiag.key"], want["mcpdiag.size"], want["mcpdiag.fp"], want["mcpdiag.seq"]))
		equal(t, "timed in order", !e.Is(diag.Untimed) && e.Start >= end && time.Duration(e.End) <= span.EndTime().Sub(span.StartTime()), true)
		end = e.End
	}
}

func TestRequestsAreCountedWithBoundedAttributes(t *testing.T) {
	g, reader := newRig(t), sdkmetric.NewManualReader()
	g.serve(httpmw.NewHandler(answer(202, "", ""), httpmw.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))))
	for _, body := range []string{call, call, notification, `{"jsonrpc":"2.0","method":"made/up"}`, `{"jsonrpc":"2.0","method":"made/up/too"}`, `{"method":"card"}`, "{"} {
		g.post(body)
	}
	g.post("not=mcp", "Mcp-Session-Id", "")
	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		t.Fatal(err)
	}
	metric, got := data.ScopeMetrics[0].Metrics[0], map[string]int64{}
	for _, point := range metric.Data.(metricdata.Sum[int64]).DataPoints {
		kv := point.Attributes.ToSlice()
		got[kv[0].Value.AsString()+" "+kv[1].Value.AsString()] = point.Value
	}
	if metric.Name != "mcpdiag.requests" || !maps.Equal(got, map[string]int64{"tools/call dropped": 2, "notifications/initialized ok": 1, "_OTHER ok": 2, "_OTHER unknown": 1}) {
		t.Errorf("%s: %v", metric.Name, got)
	}
}

func TestOnlySuspiciousRequestsAreLogged(t *testing.T) {
	g := newRig(t)
	for want, h := range map[string]http.HandlerFunc{
		"":                        answer(200, jsonType, reply),
		"mcpdiag.outcome=dropped": answer(202, "", ""),
		`mcpdiag.outcome=ok X-Mcp-Diag="` + staleLine + `" trace_id=`: g.working(answer(200, jsonType, reply)),
	} {
		var log bytes.Buffer
		g.run(h, httpmw.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))).post(call)
		if !strings.Contains(log.String(), want) || strings.Count(log.String(), "\n") != min(1, len(want)) {
			t.Errorf("want %q, got %q", want, &log)
		}
	}
}

func TestNoSecretReachesAHeaderSpanOrLog(t *testing.T) {
	const canary = "CANARY-0123456789"
	failure := errors.New(canary)
	for name, h := range map[string]http.HandlerFunc{
		"error":  answer(200, jsonType, `{"id":7,"error":{"code":1,"message":"`+canary+`","data":"`+canary+`"}}`),
		"result": answer(200, sseType, `data: {"id":7,"result":{"isError":true,"text":"`+canary+`"}}`+"\n\n"),
		"page":   answer(404, "text/html", "Session not found: "+canary),
		"panic":  func(http.ResponseWriter, *http.Request) { panic(failure) },
	} {
		for _, mode := range []httpmw.Option{httpmw.WithSSEComment(), httpmw.WithCompactSpans()} {
			var log bytes.Buffer
			g, logger := newRig(t), httpmw.WithLogger(slog.New(slog.NewJSONHandler(&log, nil)))
			store := storewrap.Wrap(storewrap.Funcs{
				ReadFunc:  func(context.Context, string) ([]byte, bool, error) { return []byte(canary), true, nil },
				WriteFunc: func(context.Context, string, []byte, time.Duration) error { return failure },
			}, storewrap.WithTracerProvider(g.tp))
			g.serve(httpmw.JSONErrors(g.observe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				saveAndReload(r.Context(), store, canary)
				defer saveAndReload(r.Context(), store, "CANARY-key")
				h(w, r)
			}), logger, mode, httpmw.WithToken(canary)), logger))
			r := g.request(strings.NewReader(`{"id":7,"method":"resources/read","params":{"name":"`+canary+`","uri":"`+canary+`"}}`),
				"Mcp-Session-Id", canary, "Authorization", canary, httpmw.TokenHeader, canary)
			r.URL.Path, r.URL.RawQuery = "/"+canary, "token="+canary
			got := g.do(r)
			output := fmt.Sprintln(got.header, got.trailer, log.String())
			for _, span := range g.spans.Ended() {
				stub := tracetest.SpanStubFromReadOnlySpan(span)
				output += fmt.Sprintln(stub.Name, spantest.Attributes(span), stub.Events, stub.Status)
			}
			if strings.Contains(output, "CANARY") || !strings.Contains(output, "write(id)=42533B[err]") || log.Len() == 0 {
				t.Errorf("%s: %s", name, output)
			}
		}
	}
}
