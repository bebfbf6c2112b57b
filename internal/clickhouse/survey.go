package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// survey is what a first look at a window shows.
type survey struct {
	spans int
	held  Window // from its first span to its last
	// edges holds the first trace of each instance, and the one that ends last.
	// They show the analysis how long the window is, and how each instance records.
	edges                map[uint64]bool
	lastRequests         []diag.Time // of each instance
	lastEnd, lastFailure diag.Time
}

// understood lists the attributes of mcpdiag's own that the screen takes into
// account, or that cannot matter to it. A span with any other is fetched.
var understood = []string{
	attr.Instance, attr.Seq, attr.Session, attr.Method, attr.ContentType, attr.Outcome, attr.Reason, attr.Ops,
	attr.Op, attr.Key, attr.Size, attr.Fingerprint, attr.TTL, attr.Buffered, attr.Miss, attr.Shadow, attr.Append, attr.Opaque, attr.Store, attr.LocalKey,
	attr.Tool, attr.RequestID, attr.Verb, attr.Status, attr.BodySize, attr.ErrorType, attr.Code,
	attr.Share, attr.OutsideSample, attr.OpsLeftOut,
}

func (r *reading) checkTable(ctx context.Context) error {
	return each(ctx, r.server, r.query("attribute type"), func(row struct{ Type string }) error {
		if !strings.HasPrefix(row.Type, "Map(") {
			return errors.New("the table's column SpanAttributes is not a Map; the exporter's JSON schema cannot be read")
		}
		return nil
	})
}

func (r *reading) takeSurvey(ctx context.Context) error {
	type row struct {
		Spans, FirstStart, LastStart, LastFailure, LastRequest, LastEnd, Named, FirstTrace, LastTrace number
		Names                                                                                         []string
	}
	r.held, r.edges = Window{From: math.MaxInt64}, map[uint64]bool{}
	names, lastTrace := map[string]bool{}, number(0)
	err := each(ctx, r.server, r.query("survey"), func(row row) error {
		if len(row.Names) >= maxNames {
			return fmt.Errorf("the service's spans have more than %d different attribute names", maxNames)
		}
		r.spans += int(row.Spans)
		r.held = Window{min(r.held.From, diag.Time(row.FirstStart)), max(r.held.To, diag.Time(row.LastStart))}
		r.lastFailure, r.lastRequests = max(r.lastFailure, diag.Time(row.LastFailure)), append(r.lastRequests, diag.Time(row.LastRequest))
		if row.Named != 0 {
			r.edges[uint64(row.FirstTrace)] = true
		}
		if slices.Contains(row.Names, attr.Share) {
			r.edges[uint64(row.LastTrace)] = true // for how long it kept that share
		}
		if diag.Time(row.LastEnd) > r.lastEnd {
			r.lastEnd, lastTrace = diag.Time(row.LastEnd), row.LastTrace
		}
		for _, name := range row.Names {
			if span.FieldOf([]byte(name)) != 0 {
				names[name] = true
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if r.spans == 0 {
		return r.explainEmpty(ctx)
	}
	r.edges[uint64(lastTrace)] = true
	r.classify(names)
	return nil
}

// maxNames is the limit in the query "survey".
const maxNames = 10_000

func (r *reading) explainEmpty(ctx context.Context) error {
	var latest diag.Time
	err := each(ctx, r.server, r.query("latest"), func(row struct{ Latest number }) error {
		latest = diag.Time(row.Latest)
		return nil
	})
	if latest == 0 {
		return cmp.Or(err, fmt.Errorf("%s.%s has no span of the service %q; --service takes its service.name", r.Database, r.Table, r.Service))
	}
	return fmt.Errorf("the service %q has no span from %s; its latest began at %s UTC", r.Service, r.Window, latest.Std().UTC().Format(time.DateTime))
}

// classify fits the queries to the attributes that the window holds. The span
// decoder says which of them make a span a request, so no list here can fall behind it.
func (r *reading) classify(names map[string]bool) {
	var signs, systems, unfamiliar []string
	for name := range names {
		isSign := makesEvidence(name, "read(id)")
		switch {
		case isSign:
			signs = append(signs, name)
		case makesEvidence(name, "mcp"):
			systems = append(systems, name)
		}
		if !slices.Contains(understood, name) && (isSign || strings.HasPrefix(name, "mcpdiag.") || standsInForOurs(name)) {
			unfamiliar = append(unfamiliar, name)
		}
	}
	if names[attr.OpsLeftOut] && !names[attr.Op] && !names[attr.Ops] {
		unfamiliar = append(unfamiliar, attr.OpsLeftOut) // it says why no call was recorded
	}
	s := &r.base.shape
	s.CallSpans, s.Compact, s.Unfamiliar, s.Systems = names[attr.Op], names[attr.Ops], unfamiliar != nil, systems != nil
	r.base = r.base.with("signs", signs).with("systems", systems).with("unfamiliar", unfamiliar)
}

// standsInForOurs reports whether a name is another tool's for an attribute that the screen reads.
func standsInForOurs(name string) bool {
	return slices.ContainsFunc(understood, func(ours string) bool { return span.FieldOf([]byte(ours)) == span.FieldOf([]byte(name)) })
}

// makesEvidence reports whether the decoder makes a record of a span with one attribute.
func makesEvidence(name, value string) bool {
	var reader decode.Reader
	reader.Read("", strings.NewReader(fmt.Sprintf(`{"TraceId":"1","SpanId":"1","SpanAttributes":{%q:%q}}`, name, value)))
	return reader.Records.Requests.Len()+reader.Records.Readings.Len() > 0
}
