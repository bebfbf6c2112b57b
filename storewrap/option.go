package storewrap

import (
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Option configures [Wrap], [NewObserver] and the adapters.
type Option func(*config)

type config struct {
	tracers   trace.TracerProvider
	meters    metric.MeterProvider
	namespace string
	public    func(key string) bool
	window    time.Duration
	shadow    bool
}

// WithTracerProvider replaces the global tracer provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider replaces the global meter provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithNamespace keeps this store's keys apart from equal keys of another
// wrapped store. A primary and its replicas must share one namespace.
func WithNamespace(name string) Option {
	return func(c *config) { c.namespace = name + ":" }
}

// WithKeyFilter limits the header to keys that hold the request's session id
// and keys that show admits. Spans cover every key.
func WithKeyFilter(show func(key string) bool) Option {
	return func(c *config) { c.public = show }
}

// WithReadYourWrites answers a request's reads from what the same request has
// just written or deleted, so that a lagging replica cannot undo it. The store
// still gets every write first.
//
// A value is served for one second, or its TTL if that is shorter, so that a
// handler which polls sees other requests' writes. A request buffers at most
// 256 keys and 32 MiB; past that, and outside httpmw.NewHandler, reads go to
// the store. A value is served only by the wrapper that wrote it, so wrap a
// primary and its replicas as one Store. The buffer cures neither races nor
// stale reads between requests.
func WithReadYourWrites() Option {
	return func(c *config) {
		if c.window == 0 {
			c.window = time.Second
		}
	}
}

// WithBufferWindow is [WithReadYourWrites] with another limit than one second.
func WithBufferWindow(window time.Duration) Option {
	return func(c *config) { c.window = window }
}

// WithShadowReads also asks the store for each read that the buffer serves,
// and records the answer with the flag "shadow". It shows whether the fault is
// still there under the cure, and costs the round trip that the buffer saved.
func WithShadowReads() Option {
	return func(c *config) { c.shadow = true }
}
