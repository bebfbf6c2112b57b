package storewrap

import (
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// Option configures [Wrap], [NewObserver] and the adapters. Each of them panics
// at set-up if it is given an option that it cannot obey.
type Option func(*capture.StoreConfig)

func configure(opts []Option) *capture.StoreConfig {
	c := new(capture.StoreConfig)
	for _, opt := range opts {
		opt(c)
	}
	if c.ShadowReads && c.BufferWindow <= 0 {
		panic("storewrap: WithShadowReads records the reads behind the buffer, so it needs WithReadYourWrites")
	}
	return c
}

// WithTracerProvider replaces the global tracer provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *capture.StoreConfig) { c.Tracers = provider }
}

// WithMeterProvider replaces the global meter provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *capture.StoreConfig) { c.Meters = provider }
}

// WithNamespace names a store. Wrappers with the same name count as one store,
// as a primary and its replicas should. Their keys are never compared with
// equal keys under another name.
func WithNamespace(name string) Option {
	return func(c *capture.StoreConfig) { c.Namespace = name + ":" }
}

// WithSessionPrefix says that a key made of prefix and a session id belongs to
// that session, whose client may then see the key's calls in the header. Without
// it, a handler learns the prefix from the first initialize that it serves.
// It may be given more than once.
func WithSessionPrefix(prefix string) Option {
	return func(c *capture.StoreConfig) { c.SessionPrefixes = append(c.SessionPrefixes, prefix) }
}

// WithKeyFilter shows every MCP client the calls on the keys that show admits,
// as well as those on its own session. Spans cover every key.
func WithKeyFilter(show func(key string) bool) Option {
	return func(c *capture.StoreConfig) { c.Public = show }
}

// WithReadYourWrites keeps a lagging replica from undoing a request's own
// writes and deletes. It is for [Wrap] and scswrap.
//
// Every call still goes to the store, and each write is read back at once. If
// the store lags, Write waits up to 25 ms for it, and the key is then watched
// from another goroutine. Until the store is seen to catch up, a read that
// returns a value which the write replaced gets the written value. Any other
// answer passes, so the request still sees what others write. A goredis.Store
// with a replica needs no wait, because its primary is asked.
//
// The buffer steps in for one second after a write, or for its TTL if that is
// shorter. A request buffers at most 256 keys and 32 MiB, and nothing outside
// httpmw.NewHandler. Wrap a primary and its replicas as one Store. The buffer
// cures neither races nor stale reads between requests.
func WithReadYourWrites() Option {
	return func(c *capture.StoreConfig) {
		if c.BufferWindow == 0 {
			c.BufferWindow = time.Second
		}
	}
}

// WithBufferWindow is [WithReadYourWrites] with another limit than one second.
// It panics unless the window is positive.
func WithBufferWindow(window time.Duration) Option {
	if window <= 0 {
		panic("storewrap: WithBufferWindow(" + window.String() + ") would cure nothing: give a positive window, or leave the option out")
	}
	return func(c *capture.StoreConfig) { c.BufferWindow = window }
}

// WithShadowReads records the store's own answer to each buffered read, with
// the flag "shadow". It shows whether the fault is still there under the cure.
// It needs [WithReadYourWrites].
func WithShadowReads() Option {
	return func(c *capture.StoreConfig) { c.ShadowReads = true }
}
