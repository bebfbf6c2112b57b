package httpmw

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// TokenHeader is the request header that [WithToken] checks.
const TokenHeader = "X-Mcp-Diag-Token"

// Option configures [NewHandler] and [JSONErrors].
type Option func(*config)

type config struct {
	tracers   trace.TracerProvider
	meters    metric.MeterProvider
	source    *capture.Source
	admit     []func(*http.Request) bool
	reporters []Reporter
	logger    *slog.Logger
	compact   bool
	comment   bool
	upstream  bool
}

func newConfig(opts []Option) config {
	c := config{source: capture.Process()}
	for _, opt := range opts {
		opt(&c)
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

// WithSource makes the handler an instance of its own, for a process that
// runs several.
func WithSource(source *diag.Source) Option {
	return func(c *config) { c.source = capture.SourceOf(source.Instance()) }
}

// WithHeaderIf shows the diagnostic headers only to requests that admit
// accepts. Given more than once, or with [WithToken], any one suffices. Spans,
// logs and metrics cover every request.
func WithHeaderIf(admit func(*http.Request) bool) Option {
	return func(c *config) { c.admit = append(c.admit, admit) }
}

// WithToken shows the diagnostic headers only to requests that send the secret
// in [TokenHeader]. An empty secret admits nobody.
func WithToken(secret string) Option {
	want := sha256.Sum256([]byte(secret))
	return WithHeaderIf(func(r *http.Request) bool {
		got := sha256.Sum256([]byte(r.Header.Get(TokenHeader)))
		return secret != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
	})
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
	return func(c *config) { c.reporters = append(c.reporters, report) }
}

// WithLogger logs each suspicious request as a warning that "mcpdiag analyze"
// reads. [JSONErrors] logs the panics that it answers there.
func WithLogger(logger *slog.Logger) Option {
	report := WithReporter(func(ctx context.Context, r diag.Request, calls diag.Line) {
		list := attr.List{}.Request(&r, r.Content.String()).Text(diag.HeaderName, calls.String())
		if r.Span.IsValid() {
			list = list.Text(attr.LogTrace, r.Trace.String()).Text(attr.LogSpan, r.Span.String())
		}
		fields := make([]slog.Attr, len(list))
		for i, kv := range list {
			fields[i] = slog.Any(string(kv.Key), kv.Value.AsInterface())
		}
		logger.LogAttrs(ctx, slog.LevelWarn, "suspicious MCP request", fields...)
	})
	return func(c *config) {
		if c.logger = logger; logger != nil {
			report(c)
		}
	}
}
