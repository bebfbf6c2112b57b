package clickhouse

import (
	"context"
	"maps"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// The kinds of row of the query "screen".
const (
	suspectKey  = iota + 1 // A is the key, which last looked wrong at the time LastSeq
	cleanKeys              // the Counts of the keys whose first call went through wrapper A
	exchange               // wrapper B read what wrapper A wrote
	delay                  // instance B read what instance A wrote, at FirstSeq and at LastSeq
	exampleKey             // a clean key that shows which places in the program share a store
	strayCall              // trace A has a call that is no direct child of a request
	strayMoment            // at moment A, a call was made with no request's context
	localKey               // trace FirstSeq shows that an instance names keys in a way of its own
)

type screenRow struct {
	Kind, A, B, Took, FirstSeq, LastSeq number
	Counts, ExampleCounts               keyCounts
	ExampleKey, ExampleWrapper          number
}

// keyCounts holds calls, repeated spans of calls, and then the counts of a [diag.KeyCounts] in their order.
type keyCounts [9]number

// screening is the result of the screen.
type screening struct {
	whole           map[uint64]bool // the keys to fetch
	traces, moments map[uint64]bool // what else to fetch
	clean           map[number]keyCounts
	exchanges       []diag.Exchange
	delays          []diag.Delay
}

// screen sorts the keys into suspect and clean ones. Calls on different instances must be more than margin apart.
func (r *reading) screen(ctx context.Context, margin diag.Time) (*screening, error) {
	s := &screening{whole: map[uint64]bool{}, traces: maps.Clone(r.edges), moments: map[uint64]bool{}, clean: map[number]keyCounts{}}
	if !r.base.shape.CallSpans && !r.base.shape.Compact {
		return s, nil
	}
	q := r.query("screen").with("margin", int64(margin)).with("rounding", int64(policy.Rounding)).with("grain", int64(policy.ClockGrain)).
		with("ttlShare", policy.TTLShare).
		with("growingSaves", policy.GrowingSaves).with("growingShare", policy.GrowingShare).with("growingBytes", policy.GrowingBytes)
	wanted := 0
	err := eachInSlices(ctx, r, q, func(row screenRow) error {
		switch row.Kind {
		case suspectKey:
			wanted += int(row.Counts[0])
			r.lastSuspicion = max(r.lastSuspicion, diag.Time(row.LastSeq))
		case strayCall, strayMoment:
			wanted++
		}
		if wanted <= r.MaxSpans {
			s.add(&row)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, r.fits(wanted)
}

func (s *screening) add(row *screenRow) {
	switch row.Kind {
	case suspectKey:
		s.whole[uint64(row.A)] = true
	case cleanKeys:
		s.count(row.A, row.Counts, 1)
	case exchange:
		s.exchanges = append(s.exchanges, diag.Exchange{Writer: wrapperOf(row.A), Reader: wrapperOf(row.B)})
	case delay:
		for _, seq := range []number{row.FirstSeq, row.LastSeq} {
			s.delays = append(s.delays, diag.Delay{Writer: diag.Instance(row.A), Reader: diag.Instance(row.B), Seq: uint64(seq), Took: time.Duration(row.Took)})
		}
	case exampleKey:
		if !s.whole[uint64(row.ExampleKey)] {
			s.whole[uint64(row.ExampleKey)] = true
			s.count(row.ExampleWrapper, row.ExampleCounts, -1) // the analysis will count it
		}
	case strayCall:
		s.traces[uint64(row.A)] = true
	case strayMoment:
		s.moments[uint64(row.A)] = true
	case localKey:
		s.traces[uint64(row.FirstSeq)] = true
	}
}

func (s *screening) count(wrapper number, counts keyCounts, sign int) {
	sum := s.clean[wrapper]
	for i, n := range counts {
		sum[i] += number(sign) * n
	}
	s.clean[wrapper] = sum
}

func wrapperOf(n number) diag.Wrapper {
	return diag.Wrapper{Instance: diag.Instance(n >> 16), Store: diag.Store(n)}
}

// repeats counts the spans of calls on clean keys that were sent more than once.
func (s *screening) repeats() (n int) {
	for _, counts := range s.clean {
		n += int(counts[1])
	}
	return n
}

// census describes the clean keys, for a history of what was fetched.
func (s *screening) census(h *diag.History) diag.Census {
	c := diag.Census{Excerpts: map[diag.ID]bool{}, Exchanges: s.exchanges, Delays: s.delays}
	for _, op := range h.Ops.All() {
		if !s.whole[uint64(op.Key)] && !op.Is(diag.Untimed) {
			c.Excerpts[op.Key] = true
		}
	}
	for wrapper, n := range s.clean {
		c.Calls += int(n[0])
		c.Keys = append(c.Keys, diag.KeyCounts{
			Wrapper: wrapperOf(wrapper), Written: int(n[2]), Opaque: int(n[3]), Inherited: int(n[4]),
			Looked: int(n[5]), Matched: int(n[6]), Deleted: int(n[7]), Hits: int(n[8]),
		})
	}
	return c
}
