package storewrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// parent returns the context under which the call's span starts.
func (c *Call) parent(receipt capture.Receipt) (_ context.Context, wanted bool) {
	if c.recorder.Filtered() {
		if trace.SpanContextFromContext(c.ctx).IsValid() {
			return c.ctx, true
		}
		// A call with no parent would pass for one whose context was lost.
		return trace.ContextWithSpanContext(c.ctx, attr.NewSpanContext()), true
	}
	if receipt == capture.Unrecorded && c.recorder != nil {
		// The context outlived its request, whose span must not adopt the call.
		return trace.ContextWithSpanContext(c.ctx, trace.SpanContext{}), true
	}
	// The context's own span may be outside the request's: otelhttp within
	// httpmw takes its parent from the header.
	span := c.recorder.Span()
	if span == nil {
		return c.ctx, true
	}
	if c.recorder.SampleFor(&c.key) != 0 {
		return trace.ContextWithSpan(c.ctx, span.KeptSpan()), true
	}
	ids := span.SpanContext()
	if !ids.IsSampled() && ids.IsValid() && !span.IsRecording() {
		return nil, false
	}
	if trace.SpanFromContext(c.ctx) == trace.Span(span) {
		return c.ctx, true
	}
	return trace.ContextWithSpan(c.ctx, span), true
}

var (
	spanNames  = [...]string{diag.Read: "store read", diag.Write: "store write", diag.Delete: "store delete", diag.Exists: "store exists"}
	clientKind = trace.WithSpanKind(trace.SpanKindClient)
)

// emitWhenSettled holds the span back while the key's pseudonym is still open.
func (c *Call) emitWhenSettled(parent context.Context, receipt capture.Receipt, err error, took time.Duration) {
	if c.recorder.Undecided(&c.key, c.session) {
		kept := *c
		if c.recorder.Defer(func() { kept.emit(parent, receipt, err, took) }) {
			return
		}
	}
	c.emit(parent, receipt, err, took)
}

func (c *Call) emit(parent context.Context, receipt capture.Receipt, err error, took time.Duration) {
	scratch := attr.NewScratch()
	defer scratch.Release()
	name, opts, list := spanNames[c.entry.Kind], scratch.StartAt(clientKind, c.start), scratch.List()
	var span trace.Span
	sample := c.recorder.SampleFor(&c.key)
	if sample != 0 {
		span, list = c.observer.tracer.StartKept(parent, name, opts...), append(list, attribute.Float64(attr.Share, float64(sample)))
	} else {
		_, span = c.observer.tracer.Start(parent, name, opts...)
	}
	if span.IsRecording() {
		list = c.describe(list, receipt)
		if err != nil {
			list = list.Text(attr.ErrorType, errorType(&c.entry, err))
			span.SetStatus(codes.Error, "")
		}
		span.SetAttributes(list...)
	}
	span.End(scratch.EndAt(c.start.Add(took))...)
}

// describe adds the attributes of the call.
func (c *Call) describe(list attr.List, receipt capture.Receipt) attr.List {
	e := c.entry
	names := c.recorder.Publish(&c.key, c.session, &e)
	list = list.Text(attr.Op, e.Kind.String()).Text(attr.Key, names.Key).ID(attr.Field, e.Field).
		Size(attr.Size, e.Size).ID(attr.Fingerprint, e.Value).Count(attr.Store, int64(e.Store)).
		Text(attr.Instance, c.recorder.Source().String()).Count(attr.Seq, int64(e.Seq)).
		Count(attr.TTL, int64(e.TTL)).Count(attr.Wait, int64(diag.MillisOf(e.Wait)))
	switch {
	case receipt != capture.Unrecorded:
		list = list.Text(attr.Session, names.Session)
	case c.session != "":
		list = list.ID(attr.Session, diag.Pseudonym(c.session))
	default:
		list = list.ID(attr.Session, c.key.Session())
	}
	for i := range attr.OpFlags {
		f := &attr.OpFlags[i]
		if e.Is(f.Flag) {
			list = append(list, f.Name.Bool(true))
		}
	}
	return list
}

// errorType never quotes the error, whose text may hold a key or a value.
func errorType(e *diag.Entry, err error) string {
	switch {
	case e.Is(diag.Canceled):
		return attr.Canceled
	case e.Is(diag.TimedOut):
		return attr.Timeout
	case errors.Is(err, ErrLockTimeout):
		return "lock_timeout"
	}
	return fmt.Sprintf("%T", err)
}
