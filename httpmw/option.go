package httpmw

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"os"
	"slices"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// TokenHeader is the request header that carries the token of [WithToken] or MCPDIAG_TOKEN.
const TokenHeader = "X-Mcp-Diag-Token"

const tokenVariable = "MCPDIAG_TOKEN"

// Option configures [NewHandler] and [JSONErrors]. Each panics at set-up if it
// is given an option that it cannot obey.
type Option func(*config)

type config struct {
	tracers      trace.TracerProvider
	meters       metric.MeterProvider
	propagators  propagation.TextMapPropagator // nil for the global ones
	ignoreMeta   bool                          // the propagators do not read traceparent, so neither does the handler in params._meta
	filters      []Filter
	sample       capture.Sample
	source       *capture.Source
	admit        []func(*http.Request) bool
	restricted   bool // a request that is not admitted gets no header
	reporters    []Reporter
	reportsTimes bool // a reporter other than the log gets the calls
	logger       *slog.Logger
	compact      bool
	comment      bool
	upstream     bool
}

func newConfig(opts []Option) config {
	c := config{source: capture.Process()}
	for _, opt := range opts {
		opt(&c)
	}
	return c
}

// handlerConfig returns the configuration of NewHandler.
func handlerConfig(opts []Option) config {
	c := newConfig(opts)
	if c.upstream && (c.restricted || c.compact || c.comment) {
		panic("httpmw: WithUpstream passes on the upstream's headers as they are, " +
			"so WithToken, WithHeaderIf, WithCompactSpans and WithSSEComment belong in the upstream")
	}
	if c.logger != nil {
		c.reporters = append(c.reporters, logTo(c.logger))
	}
	token := os.Getenv(tokenVariable)
	if token != "" {
		c.admit = append(c.admit, holdsToken(token))
	}
	c.sample = cmp.Or(capture.SampleFromEnvironment(), c.sample)
	return c
}

// guardConfig returns the configuration of JSONErrors. It emits no span or
// metric, so it has no use for a provider, and no objection to one.
func guardConfig(opts []Option) config {
	c := newConfig(opts)
	if c.restricted || c.compact || c.comment || c.upstream || c.reporters != nil || c.sample != 0 || c.source != capture.Process() {
		panic("httpmw: JSONErrors records nothing and sets no diagnostic header: " +
			"give it only WithLogger and WithFilter, and pass the other options to NewHandler")
	}
	return c
}

// WithTracerProvider replaces the global tracer provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithMeterProvider replaces the global meter provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithPropagators names the formats in which a request's header gives its parent
// span and its baggage. By default the handler reads those of the global
// propagators, and then W3C's traceparent. If the given propagators do not read
// traceparent, the handler ignores it in params._meta as well.
func WithPropagators(propagators propagation.TextMapPropagator) Option {
	return func(c *config) {
		c.propagators = propagators
		c.ignoreMeta = propagators != nil && !slices.Contains(propagators.Fields(), "traceparent")
	}
}

// Filter reports whether a request is to be handled by the middleware.
type Filter = func(*http.Request) bool

// WithFilter lets a request pass untouched unless every filter accepts it, as
// otelhttp's option does. Use it for health checks. Such a request gets no span,
// header, log or metric, and its store reads are not recorded. Its changes to a
// store still get spans, because they explain what other requests read.
func WithFilter(filter Filter) Option {
	return func(c *config) { c.filters = append(c.filters, filter) }
}

func (c *config) filtersOut(r *http.Request) bool {
	return slices.ContainsFunc(c.filters, func(accepts Filter) bool { return !accepts(r) })
}

// WithSource makes the handler an instance of its own, for a process that
// runs several.
func WithSource(source *diag.Source) Option {
	return func(c *config) { c.source = capture.SourceOf(source.Instance()) }
}

// WithHeaderIf shows every store call to the requests that admit accepts, and no
// diagnostic header to others. Given more than once, or with a token, any one
// suffices. Spans, logs and metrics cover every request.
func WithHeaderIf(admit func(*http.Request) bool) Option {
	return func(c *config) { c.admit, c.restricted = append(c.admit, admit), true }
}

// WithToken shows every store call to the requests that send the secret in
// [TokenHeader], and no diagnostic header to others. An empty secret admits nobody.
func WithToken(secret string) Option { return WithHeaderIf(holdsToken(secret)) }

func holdsToken(secret string) func(*http.Request) bool {
	want := sha256.Sum256([]byte(secret))
	return func(r *http.Request) bool {
		sent := r.Header.Get(TokenHeader)
		if sent == "" {
			return false
		}
		got := sha256.Sum256([]byte(sent))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
}

// WithCompactSpans puts a request's first 64 store calls into one attribute of
// its span, in place of a span each. The analysis is the same, at a fraction
// of the cost.
func WithCompactSpans() Option {
	return func(c *config) { c.compact = true }
}

// WithSSEComment reports calls made after the header in a closing comment of
// the event stream, in place of a trailer. Comments pass proxies that drop
// trailers, and clients ignore them.
func WithSSEComment() Option {
	return func(c *config) { c.comment = true }
}

// WithUpstream is for a handler that is a reverse proxy: the upstream's own
// diagnostic headers pass untouched and go into the span, which is marked as a
// client's view of the request.
func WithUpstream() Option {
	return func(c *config) { c.upstream = true }
}

// Reporter is told of a suspicious request: one that failed, or whose store
// calls look wrong. It runs in the request's goroutine, after the handler.
type Reporter func(ctx context.Context, request diag.Request, calls diag.Line)

// WithReporter adds a reporter.
func WithReporter(report Reporter) Option {
	return func(c *config) { c.reporters, c.reportsTimes = append(c.reporters, report), true }
}

// WithLogger logs each suspicious request as a warning that "mcpdiag analyze"
// reads. [JSONErrors] logs the panics that it answers there.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) { c.logger = logger }
}

func logTo(logger *slog.Logger) Reporter {
	return func(ctx context.Context, r diag.Request, calls diag.Line) {
		list := attr.List{}.Request(&r, r.Content.String()).Text(diag.HeaderName, calls.String())
		if r.Span.IsValid() {
			list = list.Text(attr.LogTrace, r.Trace.String()).Text(attr.LogSpan, r.Span.String())
		}
		fields := make([]slog.Attr, len(list))
		for i, kv := range list {
			fields[i] = slog.Any(string(kv.Key), kv.Value.AsInterface())
		}
		logger.LogAttrs(ctx, slog.LevelWarn, "suspicious MCP request", fields...)
	}
}
