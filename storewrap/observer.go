package storewrap

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// Observer is the recording core under [Wrap] and the adapters. Use it for a
// store that does not fit [Store].
type Observer struct {
	config
	tracer attr.Tracer
	stale  metric.Int64Counter
}

// NewObserver returns an observer. The buffer's options apply only to [Wrap].
func NewObserver(opts ...Option) *Observer {
	o := new(Observer)
	for _, opt := range opts {
		opt(&o.config)
	}
	if o.meters == nil {
		o.meters = otel.GetMeterProvider()
	}
	o.tracer = attr.NewTracer(o.tracers)
	var err error
	o.stale, err = o.meters.Meter(attr.Scope).Int64Counter("mcpdiag.store.stale_reads", metric.WithUnit("{read}"),
		metric.WithDescription("Reads that returned a value which their own request had already replaced."))
	if err != nil {
		otel.Handle(err)
	}
	return o
}

// Call is a store call in progress. One that is never ended leaves no record.
type Call struct {
	observer *Observer
	ctx      context.Context
	recorder *capture.Recorder
	raw, key string // without and with the namespace
	start    time.Time
	entry    diag.Entry
}

// Begin starts the clock. Call it just before the store is asked.
func (o *Observer) Begin(ctx context.Context, kind diag.OpKind, key string) (c Call) {
	c.observer, c.ctx, c.recorder, c.raw, c.key = o, ctx, capture.FromContext(ctx), key, o.namespace+key
	c.start = c.recorder.Now()
	c.entry.Kind, c.entry.Size = kind, diag.NoSize
	if kind == diag.Read {
		if wait, locked := ctx.Value(waitKey{}).(time.Duration); locked {
			// What this request wrote before it took the lock may be out of date.
			bufferOf(c.recorder, false).forget(c.key)
			c.entry.Wait = wait
		}
	}
	return c
}

// SetValue records the size and fingerprint of the value, and the TTL of a write.
func (c *Call) SetValue(value []byte, ttl time.Duration) {
	c.entry.Size, c.entry.Value = diag.SizeOf(int64(len(value))), diag.Fingerprint(c.key, value)
	if c.entry.TTL = diag.MillisOf(ttl); ttl < 0 {
		c.entry.TTL = 1
	}
}

// Mark adds flags, such as [diag.Append] or [diag.Opaque].
func (c *Call) Mark(flags diag.OpFlags) { c.entry.Flags |= flags }

// EndRead records a read with its result.
func (c *Call) EndRead(value []byte, found bool, err error) {
	if found && err == nil {
		c.SetValue(value, 0)
	}
	c.EndLookup(found, err)
}

// EndLookup records a call that tells whether the key exists.
func (c *Call) EndLookup(found bool, err error) {
	if !found && err == nil {
		c.Mark(diag.Miss)
	}
	c.End(err)
}

// End records the call. Of err it keeps only the type.
func (c *Call) End(err error) {
	o, e := c.observer, &c.entry
	took := time.Since(c.start)
	e.Start = diag.TimeOf(c.start)
	e.End = e.Start.Add(took)
	if err != nil {
		if c.Mark(diag.Failed); errors.Is(err, context.Canceled) {
			c.Mark(diag.Canceled)
		}
	}
	if e.Mutates() {
		// The buffer hears of every wrapper's writes, since they may share a store.
		bufferOf(c.recorder, false).witness(c)
	}
	receipt := c.recorder.Add(c.key, o.public != nil && !o.public(c.raw), e)
	if e.Is(diag.Stale) && o.stale != nil {
		o.stale.Add(c.ctx, 1, metric.WithAttributes(attr.List{}.Flag(attr.Shadow, e.Is(diag.Shadow))...))
	}
	if receipt != capture.Carried && !o.tracer.Idle() {
		if parent, sampled := c.parent(receipt); sampled {
			c.emit(parent, err, took)
		}
	}
}
