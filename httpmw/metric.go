package httpmw

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// knownMethods bounds the metric's attribute, since clients choose the method.
var knownMethods = []string{
	"tools/call", "tools/list", "initialize", "notifications/initialized", "ping", "server/discover",
	"resources/list", "resources/read", "resources/templates/list", "resources/subscribe", "resources/unsubscribe",
	"prompts/list", "prompts/get", "completion/complete", "logging/setLevel", "subscriptions/listen",
	"tasks/get", "tasks/update", "tasks/cancel", "tasks/list", "tasks/result",
	"notifications/cancelled", "notifications/progress", "notifications/roots/list_changed",
}

// counter counts requests by method and outcome.
type counter struct {
	requests metric.Int64Counter
	series   sync.Map // series to []metric.AddOption
}

type series struct {
	method  string
	outcome diag.Outcome
}

func newCounter(meters metric.MeterProvider) *counter {
	requests, err := meters.Meter(attr.Scope).Int64Counter("mcpdiag.requests", metric.WithUnit("{request}"),
		metric.WithDescription("MCP requests by method and outcome."))
	if err != nil {
		otel.Handle(err)
	}
	return &counter{requests: requests}
}

func (c *counter) enabled(ctx context.Context) bool {
	// Counters of older OpenTelemetry releases cannot say whether anyone reads them.
	if requests, ok := c.requests.(interface{ Enabled(context.Context) bool }); ok {
		return requests.Enabled(ctx)
	}
	return c.requests != nil
}

func (c *counter) add(ctx context.Context, r *diag.Request) {
	if !c.enabled(ctx) {
		return
	}
	key := series{"_OTHER", r.Outcome}
	if slices.Contains(knownMethods, r.Method) {
		key.method = r.Method
	}
	opts, ok := c.series.Load(key)
	if !ok {
		opts = []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(
			attribute.String(attr.Method, key.method), attribute.String(attr.Outcome, cmp.Or(r.Outcome.String(), "unknown"))))}
		c.series.Store(key, opts)
	}
	c.requests.Add(ctx, 1, opts.([]metric.AddOption)...)
}
