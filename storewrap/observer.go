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
	store   *capture.Store
	tracer  attr.Tracer
	stale   metric.Int64Counter
	buffers bool // the buffer needs the time of each call
}

// NewObserver returns an observer. It cannot change what a call returns, so it
// panics if it is given an option of the buffer.
func NewObserver(opts ...Option) *Observer {
	config := configure(opts)
	if config.BufferWindow > 0 {
		panic("storewrap: a hook or observer only records, so WithReadYourWrites and WithBufferWindow would cure nothing: " +
			"pass them to storewrap.Wrap, as in storewrap.Wrap(goredis.NewStore(client), storewrap.WithReadYourWrites())")
	}
	return newObserver(config)
}

func newObserver(config *capture.StoreConfig) *Observer {
	o := &Observer{store: capture.NewStore(config), tracer: attr.NewTracer(config.Tracers), buffers: config.BufferWindow > 0}
	meters := config.Meters
	if meters == nil {
		meters = otel.GetMeterProvider()
	}
	var err error
	o.stale, err = meters.Meter(attr.Scope).Int64Counter("mcpdiag.store.stale_reads", metric.WithUnit("{read}"),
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
	key      capture.Key
	session  string
	start    time.Time // zero if nothing needs it
	entry    diag.Entry
}

// Begin starts the clock. Call it just before the store is asked.
func (o *Observer) Begin(ctx context.Context, kind diag.OpKind, key string) (c Call) {
	c.observer, c.ctx, c.recorder, c.key = o, ctx, capture.FromContext(ctx), o.store.Key(key)
	c.entry.Kind, c.entry.Size = kind, diag.NoSize
	if kind == diag.Read {
		c.entry.Wait, _ = ctx.Value(waitKey{}).(time.Duration)
	}
	if c.recorder.Untimed() {
		c.entry.Start = diag.Time(c.recorder.Calls())
		if !o.buffers && o.tracer.Idle() {
			return c
		}
	}
	c.start = c.recorder.Now()
	return c
}

// SetValue records the size and fingerprint of the value, and the TTL of a write.
func (c *Call) SetValue(value []byte, ttl time.Duration) {
	c.entry.Size, c.entry.Value = diag.SizeOf(int64(len(value))), c.key.Fingerprint(value)
	c.SetTTL(ttl)
}

// SetTTL records the lifetime that the call gives the key. A read or a lookup
// may renew it too. Zero records nothing.
func (c *Call) SetTTL(ttl time.Duration) {
	if ttl != 0 {
		c.entry.TTL = max(diag.MillisOf(ttl), 1)
	}
}

// SetSession says that the key belongs to the session with that id, whose
// client may then see the call in the header.
func (c *Call) SetSession(id string) { c.session = id }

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
	var took time.Duration
	timed := !c.start.IsZero()
	if timed {
		took = time.Since(c.start)
	}
	if c.recorder.Untimed() {
		e.End = diag.Time(c.recorder.Calls() + 1)
	} else {
		e.Start = diag.TimeOf(c.start)
		e.End = e.Start.Add(took)
	}
	c.Mark(failureFlags(c.ctx, err))
	if e.Mutates() {
		noteWrite(c)
	}
	receipt := c.recorder.Add(&c.key, c.session, e)
	if e.Is(diag.Stale) && o.stale != nil {
		o.stale.Add(c.ctx, 1, metric.WithAttributes(attr.List{}.Flag(attr.Shadow, e.Is(diag.Shadow))...))
	}
	if receipt == capture.Carried || receipt == capture.Muted || !timed || o.tracer.Idle() {
		return
	}
	if parent, wanted := c.parent(receipt); wanted {
		c.emitWhenSettled(parent, receipt, err, took)
	}
}

// failureFlags tells a store's refusal from a caller that stopped waiting.
func failureFlags(ctx context.Context, err error) diag.OpFlags {
	if err == nil {
		return 0
	}
	var network interface{ Timeout() bool } // context.DeadlineExceeded is one too
	switch {
	case errors.Is(err, context.Canceled):
		return diag.Failed | diag.Canceled
	case errors.Is(err, ErrLockTimeout):
		return diag.Failed
	case errors.As(err, &network) && network.Timeout(), errors.Is(err, context.DeadlineExceeded),
		// Some drivers report a missed deadline in words of their own.
		errors.Is(ctx.Err(), context.DeadlineExceeded):
		return diag.Failed | diag.TimedOut
	}
	return diag.Failed
}
