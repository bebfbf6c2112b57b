// Package clickhouse reads a service's spans from the table that the
// OpenTelemetry Collector writes, without fetching most of them.
//
// The queries in sql/ find the keys and sessions that are not plainly in order.
// Those are fetched whole, and the rest becomes the history's [diag.Census].
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
)

// The defaults of the Collector's exporter.
const (
	defaultDatabase = "default"
	DefaultTable    = "otel_traces"
)

// DefaultMaxSpans keeps an analysis within about 200 MB.
const DefaultMaxSpans = 300_000

// MostSpans is the highest cap. An analysis holds no more.
const MostSpans = 10_000_000

// Request says what to read.
type Request struct {
	// URL is that of the HTTP interface. It may hold credentials.
	URL             string
	Database, Table string // empty for the defaults
	Service         string
	Window          Window
	// Sessions are fetched even if they are in order.
	Sessions []diag.ID
	// MaxSpans caps the spans that are fetched. Zero means DefaultMaxSpans.
	MaxSpans int
	// SliceSpans is about how many spans one query sorts. Zero means a default.
	SliceSpans int
}

// Window holds the spans that start from one time to another, both included.
type Window struct{ From, To diag.Time }

func (w Window) String() string {
	const layout = "2006-01-02 15:04:05.000"
	return w.From.Std().UTC().Format(layout) + " to " + w.To.Std().UTC().Format(layout) + " UTC"
}

// Result is the evidence of a window.
type Result struct {
	*decode.Reader
	// Window is the one that was asked for, unless Capped is set. Then that one
	// had too many suspect spans, and this is a part of it.
	Window Window
	Capped bool
	// Spans counts the rows of the window, and Fetched those that were fetched.
	Spans, Fetched int
}

// Read screens a window, and fetches what is suspect. Its errors never quote a credential.
func Read(ctx context.Context, req Request) (*Result, error) {
	s, err := newServer(req.URL)
	if err != nil {
		return nil, err
	}
	defer s.client.CloseIdleConnections()
	req.Database, req.Table = cmp.Or(req.Database, s.database, defaultDatabase), cmp.Or(req.Table, DefaultTable)
	req.MaxSpans, req.SliceSpans = cmp.Or(req.MaxSpans, DefaultMaxSpans), cmp.Or(req.SliceSpans, defaultSliceSpans)
	result, err := readWithinCap(ctx, s, req)
	if err != nil {
		return nil, fmt.Errorf("ClickHouse at %s: %w", s.endpoint.Host, err)
	}
	return result, nil
}

// overflow says about how many times too much a window would fetch.
type overflow float64

func (overflow) Error() string { return "too many suspect spans" }

// readWithinCap narrows the window until its suspects fit. Leaving out some of
// them could change the diagnosis of the others, and a shorter window cannot.
func readWithinCap(ctx context.Context, s *server, req Request) (*Result, error) {
	if err := s.restrain(ctx); err != nil {
		return nil, err
	}
	if err := newReading(s, req).checkTable(ctx); err != nil {
		return nil, err
	}
	for capped := false; ; capped = true {
		r := newReading(s, req)
		result, err := r.read(ctx)
		var excess overflow
		if !errors.As(err, &excess) {
			if err == nil {
				result.Capped = capped
			}
			return result, err
		}
		if r.held.To.Sub(r.held.From) < time.Millisecond {
			return nil, fmt.Errorf("even a millisecond has more than %d suspect spans; raise --max-spans", req.MaxSpans)
		}
		req.Window = narrow(r.held, cmp.Or(r.lastFailure, r.lastSuspicion, r.held.To), float64(excess))
	}
}

// narrow returns a part of a window that is likely to fit. Most of it comes before the anchor, where a failure has its cause.
func narrow(w Window, anchor diag.Time, excess float64) Window {
	width := diag.Time(float64(w.To-w.From) * 0.7 / excess)
	to := min(max(anchor+width/10, w.From+width), w.To)
	return Window{to - width, to}
}
