//go:build go1.25

package storewrap_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func TestWrapOnlyObserves(t *testing.T) {
	m, r := newMemory(), newRequest(t)
	store := storewrap.Wrap(m)
	r.expect(store, "")
	r.write(store, "hello")
	r.expect(store, "hello")
	if found, err := store.(storewrap.Exister).Exists(r.ctx, session); !found || err != nil {
		t.Error(found, err)
	}
	r.write(store, "")
	if value, found, _ := store.Read(r.ctx, session); value == nil || !found {
		t.Error("an empty value is not a miss")
	}
	m.hook = func(string) error { return errRefused }
	_, _, readErr := store.Read(r.ctx, "other")
	for _, err := range []error{readErr, store.Write(r.ctx, session, []byte("x"), 0), store.Delete(r.ctx, session)} {
		if err != errRefused { //nolint:errorlint // the very same error
			t.Errorf("got %v", err)
		}
	}
	r.expectHeader("read(id)[miss] write(id)=5B read(id)=5B exists(id) write(id)=0B read(id)=0B read(k1)[err] write(id)=1B[err] delete(id)[err]")
	if want := []string{"read", "write", "read", "exists", "write", "read", "read", "write", "delete"}; !slices.Equal(m.calls, want) {
		t.Errorf("the store got %v", m.calls)
	}
}

func TestFuncsWithoutFunctions(t *testing.T) {
	store := storewrap.Wrap(storewrap.Funcs{})
	if _, ok := store.(storewrap.Exister); ok {
		t.Error("the wrapper has a method that the store lacks")
	}
	_, _, readErr := store.Read(context.Background(), "k")
	for _, err := range []error{readErr, store.Write(context.Background(), "k", nil, 0), store.Delete(context.Background(), "k")} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
}

func TestNamespaceAndKeyFilter(t *testing.T) {
	r := newRequest(t)
	sessions := storewrap.Wrap(newMemory())
	cache := storewrap.Wrap(lagging(newMemory()), storewrap.WithNamespace("cache"),
		storewrap.WithKeyFilter(func(key string) bool { return key == "public" }))
	r.write(sessions, "new")
	r.expect(cache, "old")
	_ = cache.Delete(r.ctx, "public")
	_ = cache.Delete(r.ctx, "private")
	r.expectHeader("write(id)=3B read(k1)=3B delete(k2) delete(k3)")
	if got := r.ClientLine(nil).String(); got != "write(id)=3B read(k1)=3B delete(k2)" {
		t.Errorf("the client sees %s", got)
	}
}

func traced() (*tracetest.SpanRecorder, *sdktrace.TracerProvider) {
	spans := tracetest.NewSpanRecorder()
	return spans, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
}

func TestSpanOfACallWithoutTheMiddleware(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans, tp := traced()
		m := newMemory()
		m.hook = func(string) error { time.Sleep(3 * time.Millisecond); return errRefused }
		ctx, parent := tp.Tracer("app").Start(context.Background(), "job")
		_ = storewrap.Wrap(m, storewrap.WithTracerProvider(tp)).Write(ctx, session, []byte("hello"), time.Minute)

		span := spans.Ended()[0]
		got := spantest.Attributes(span)
		delete(got, "mcpdiag.store") // these two depend on the tests that ran before
		delete(got, "mcp.session.id")
		if want := map[string]string{
			"mcpdiag.op": "write", "mcpdiag.key": diag.Pseudonym(session).String(), "mcpdiag.size": "5", "mcpdiag.ttl_ms": "60000",
			"mcpdiag.fp": diag.Fingerprint(session, []byte("hello")).String(), "error.type": "*errors.errorString",
			"mcpdiag.instance": capture.Process().String(), "mcpdiag.seq": fmt.Sprint(capture.Process().Next() - 1),
		}; !maps.Equal(got, want) {
			t.Errorf(" got %v\nwant %v", got, want)
		}
		if took := span.EndTime().Sub(span.StartTime()); took != 3*time.Millisecond ||
			span.Parent().SpanID() != parent.SpanContext().SpanID() || span.Status() != (sdktrace.Status{Code: codes.Error}) {
			t.Errorf("took %v, parent %v, status %v", took, span.Parent().SpanID(), span.Status())
		}
	})
}

func TestCallAfterItsRequestBelongsToNone(t *testing.T) {
	spans, tp := traced()
	store, r := storewrap.Wrap(lagging(newMemory()), storewrap.WithTracerProvider(tp), storewrap.WithReadYourWrites()), newRequest(t)
	r.ctx, _ = tp.Tracer("app").Start(r.ctx, "initialize")
	r.write(store, "new")
	r.Close()
	r.expect(store, "old")
	if late := spans.Ended()[1]; late.Parent().IsValid() || spantest.Attributes(late)["mcp.session.id"] != diag.Pseudonym(session).String() {
		t.Errorf("parent %v, %v", late.Parent().SpanID(), spantest.Attributes(late))
	}
}

func TestCancellationIsNotSuspicious(t *testing.T) {
	m, r := newMemory(), newRequest(t)
	m.hook = func(string) error { return fmt.Errorf("redis: %w", context.Canceled) }
	_ = storewrap.Wrap(m).Delete(r.ctx, session)
	if r.expectHeader("delete(id)[err,canceled]"); r.Line(nil).Suspicious() {
		t.Error("the caller's own cancellation is no fault of the store")
	}
}

func TestStaleReadsAreCounted(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	meters := storewrap.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	for want, store := range map[string]storewrap.Store{
		"old": storewrap.Wrap(lagging(newMemory()), meters),
		"new": storewrap.Wrap(lagging(newMemory()), meters, storewrap.WithReadYourWrites(), storewrap.WithShadowReads()),
	} {
		r := newRequest(t)
		r.expect(store, "old")
		r.write(store, "new")
		r.expect(store, want)
	}
	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		t.Fatal(err)
	}
	metric, byShadow := data.ScopeMetrics[0].Metrics[0], map[bool]int64{}
	for _, point := range metric.Data.(metricdata.Sum[int64]).DataPoints {
		byShadow[point.Attributes.HasValue("mcpdiag.shadow")] += point.Value
	}
	if metric.Name != "mcpdiag.store.stale_reads" || byShadow[true] != 1 || byShadow[false] != 1 {
		t.Errorf("%s: %v", metric.Name, byShadow)
	}
}
