package clickhouse

import (
	"context"
	"errors"
	"io"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

const (
	// defaultSliceSpans keeps a query within a few gigabytes on the node that merges the shards' results.
	defaultSliceSpans = 20_000_000
	// maxCalls bounds the arrays of one key.
	maxCalls = 1_000_000
)

// reading is the work on one window.
type reading struct {
	Request
	survey
	server *server
	base   query
	// lastSuspicion is when the screen last saw something wrong with a key.
	lastSuspicion diag.Time
}

func newReading(s *server, req Request) *reading {
	base := query{
		params: map[string]string{},
		shape:  shape{MaxCalls: maxCalls, MaxSpans: int64(req.MaxSpans) + 1, Moment: int64(moment), Sets: map[string]string{}},
	}
	// Rows past the cap are only counted, to tell how far to narrow the window.
	base.shape.MaxRows = 20 * base.shape.MaxSpans
	base = base.with("database", req.Database).with("table", req.Table).with("service", req.Service).
		with("from", int64(req.Window.From)).with("to", int64(req.Window.To)).with("altered", diag.AlteredID)
	return &reading{Request: req, server: s, base: base}
}

func (r *reading) query(name string) query {
	q := r.base
	q.name = name
	return q
}

// eachInSlices runs a query once for each slice of the window's keys, sessions or numbers.
func eachInSlices[Row any](ctx context.Context, r *reading, q query, visit func(Row) error) error {
	n := 1 + r.spans/r.SliceSpans
	q.shape.Sliced = n > 1
	for slice := range n {
		if err := each(ctx, r.server, q.with("slices", n).with("slice", slice), visit); err != nil {
			return err
		}
	}
	return nil
}

// fits returns an overflow if n things are more than may be fetched.
func (r *reading) fits(n int) error {
	if n > r.MaxSpans {
		return overflow(float64(n) / float64(r.MaxSpans))
	}
	return nil
}

func (r *reading) read(ctx context.Context) (*Result, error) {
	if err := r.takeSurvey(ctx); err != nil {
		return nil, err
	}
	// The numbers come first. A span that arrives between two queries then looks
	// missing at worst, and is never vouched for without being seen.
	runs, err := r.readRuns(ctx)
	if err != nil {
		return nil, err
	}
	var margin diag.Time
	for {
		s, err := r.screen(ctx, margin)
		if err != nil {
			return nil, err
		}
		result, err := r.fetch(ctx, s)
		if err != nil {
			return nil, err
		}
		h := result.History()
		h.Census = s.census(h)
		h.Census.Runs = runs
		// The analysis compares calls on corrected clocks, so a clean key must be clean on those too.
		f := facts.Establish(index.New(h), nil)
		spread := diag.Time(f.Clocks.Spread())
		if spread > margin {
			margin = spread + spread/10
			continue
		}
		repeats, err := r.countRequests(ctx, s.traces, f)
		h.Spans = max(r.spans, result.Fetched) - repeats - s.repeats()
		return result, err
	}
}

// fetch gets the traces of the suspect keys and requests, and of all their sessions.
func (r *reading) fetch(ctx context.Context, s *screening) (*Result, error) {
	sessions := map[uint64]bool{}
	for key := range s.whole {
		sessions[key] = true // a session's key may have the pseudonym of its id
	}
	for _, session := range r.Sessions {
		sessions[uint64(session)] = true
	}
	q := withSet(withSet(withSet(r.query("suspect traces"), "keys", s.whole), "traces", s.traces), "moments", s.moments)
	q.shape.Moments = len(s.moments) > 0
	if err := r.addTraces(ctx, q, s.traces, sessions); err != nil {
		return nil, err
	}
	q = withSet(withSet(r.query("traces of sessions"), "sessions", sessions), "traces", s.traces)
	if err := r.addTraces(ctx, q, s.traces, sessions); err != nil {
		return nil, err
	}
	return r.decodeTraces(ctx, s.traces)
}

// addTraces adds the traces that a query returns, and the sessions of calls that name no request.
func (r *reading) addTraces(ctx context.Context, q query, traces, sessions map[uint64]bool) error {
	dropped := 0
	err := each(ctx, r.server, q, func(row struct{ Trace, Owner number }) error {
		if len(traces) > r.MaxSpans || len(sessions) > 2*r.MaxSpans {
			dropped++
			return nil
		}
		traces[uint64(row.Trace)], sessions[uint64(row.Owner)] = true, true
		return nil
	})
	if err == nil && dropped > 0 {
		return r.fits(r.MaxSpans + dropped)
	}
	return err
}

// decodeTraces passes the rows to the decoder of exported files.
func (r *reading) decodeTraces(ctx context.Context, traces map[uint64]bool) (*Result, error) {
	result := &Result{Reader: new(decode.Reader), Window: r.Window, Spans: r.spans}
	rows, sink := io.Pipe()
	decoded := make(chan struct{})
	go func() {
		defer close(decoded)
		result.Read("ClickHouse", rows)
		rows.CloseWithError(errors.New("the spans could not be decoded"))
	}()
	var batch []byte
	flush := func() (err error) {
		if len(batch) > 0 {
			_, err = sink.Write(batch)
		}
		batch = batch[:0]
		return err
	}
	err := r.server.lines(ctx, withSet(r.query("fetch"), "traces", traces), func(line []byte) error {
		result.Fetched++
		if result.Fetched > r.MaxSpans {
			return nil
		}
		batch = append(append(batch, line...), '\n')
		if len(batch) < 64<<10 {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	sink.Close()
	<-decoded
	// A census beside spans that lack some of their own would vouch for them.
	if err = errors.Join(append(result.Damage, err)...); err != nil {
		return nil, err
	}
	// A compact span counts with its calls.
	return result, r.fits(max(result.Fetched, result.Records.Requests.Len()+result.Records.Ops.Len()))
}
