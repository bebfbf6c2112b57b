package analyzer

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// FormatVersion is the version of a Report's JSON form.
const FormatVersion = 1

// Report is the result of an analysis.
type Report struct {
	FormatVersion int          `json:"format_version"`
	Verdict       Verdict      `json:"verdict"`
	Headline      string       `json:"headline"` // the verdict's reason, in one line
	NotChecked    []NotChecked `json:"not_checked"`
	Summary       Summary      `json:"summary"`
	Diagnosis     *Diagnosis   `json:"diagnosis"` // the cause to fix first, or nil
	Findings      []Finding    `json:"findings"`
	Overall       Stats        `json:"overall"`
	// Controls counts the requests that a probe sent in order to be refused. No statistics include them.
	Controls    int      `json:"control_requests,omitempty"`
	Methods     []Stats  `json:"methods,omitempty"`
	Experiments []Stats  `json:"experiments,omitempty"` // of a probe
	Levels      []Level  `json:"levels,omitempty"`      // of a load run
	Workload    []Work   `json:"workload,omitempty"`    // see [WithWorkload]
	OverTime    []Period `json:"over_time,omitempty"`
	// Notices are about the evidence, and InputNotices about the files that it was read from.
	Notices      []string `json:"notices,omitempty"`
	InputNotices []string `json:"input_notices,omitempty"`
	Timeline     []Lane   `json:"timeline,omitempty"` // of one session; see [WithSession]
}

// NotChecked is a kind that the evidence could not have shown.
type NotChecked struct {
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"`
	// Misleading says that the evidence looks fit to show the kind, so that
	// finding nothing would mislead. It keeps the verdict from being OK.
	Misleading bool `json:"misleading,omitempty"`
}

// Summary says how much evidence there was.
type Summary struct {
	Spans     int `json:"spans"`
	Requests  int `json:"requests"`
	StoreOps  int `json:"store_ops"`
	Instances int `json:"instances"`
	// Missing counts the sequence numbers that no span carries.
	Missing int `json:"missing_spans"`
	// Sample is nil unless the server was sampled by key.
	Sample *Sample `json:"sample,omitempty"`
	// Damaged is set by the reader of an input that it could not read whole.
	Damaged bool `json:"damaged,omitempty"`
	// Capped is set by a reader that left part of the evidence unread, to stay within a limit.
	Capped bool `json:"capped,omitempty"`
	// Unfinished is set by a probe that had to stop early.
	Unfinished bool `json:"unfinished,omitempty"`
}

// HasEvidence reports whether there was anything to judge.
func (s Summary) HasEvidence() bool { return s.Requests > 0 || s.StoreOps > 0 }

// Diagnosis names a cause.
type Diagnosis struct {
	Cause      Kind       `json:"cause"`
	Confidence Confidence `json:"confidence"`
}

// Finding is all the evidence of one kind at one confidence.
type Finding struct {
	Kind       Kind       `json:"kind"`
	Severity   Severity   `json:"severity"`
	Confidence Confidence `json:"confidence"`
	// Count is the number of requests that show it; a call outside any request counts as one.
	Count        int    `json:"count"`
	Message      string `json:"message"`
	Alternatives []Kind `json:"alternatives"` // the causes still open
	Explains     int    `json:"explains"`     // failed requests that a cause accounts for
	// OutsideSample is the part of Count that no rate includes. See [Sample].
	OutsideSample int `json:"outside_sample,omitempty"`
	// Shared lists the other causes that account for some of the same failed requests.
	Shared []Shared `json:"explains_shared,omitempty"`
	// Unresolved marks a warning that may well be a fault. It keeps the verdict from being OK.
	Unresolved bool         `json:"unresolved,omitempty"`
	Rates      []MethodRate `json:"rates,omitempty"`
	Tools      []ToolRate   `json:"tools,omitempty"`
	Sizes      *SizeRange   `json:"sizes,omitempty"` // of the writes involved
	Proof      string       `json:"proof,omitempty"` // what the witness shows
	// Excluded and Open are the other explanations of the witness: those that
	// the evidence rules out, and those that it does not.
	Excluded []Rival `json:"excluded,omitempty"`
	Open     []Rival `json:"open,omitempty"`
	Witness  []Lane  `json:"witness,omitempty"`
	Healthy  *Lane   `json:"healthy,omitempty"` // a request of the same method that had no part in any finding
	Advice   Advice  `json:"advice"`
}

// Shared says that another finding accounts for Count of the failed requests that this one does.
type Shared struct {
	Kind       Kind       `json:"kind"`
	Confidence Confidence `json:"confidence"`
	Count      int        `json:"count"`
}

// Rival is another explanation of a finding's witness.
type Rival struct {
	Claim string `json:"claim"`
	// Cause is the kind that it would be, if any. Innocent says that it would be no fault.
	Cause    Kind `json:"cause,omitempty"`
	Innocent bool `json:"innocent,omitempty"`
	// Because is the evidence that rules it out, and Assumes what that takes for granted.
	Because string `json:"because,omitempty"`
	Assumes string `json:"assumes,omitempty"`
}

// Advice says what to do about a finding.
type Advice struct {
	Cure      string `json:"cure"`
	Limits    string `json:"limits,omitempty"`
	Settle    string `json:"settle,omitempty"`
	Reproduce string `json:"reproduce,omitempty"` // shell commands, from a probe or the proxy
}

// SizeRange is in bytes.
type SizeRange struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// Errors returns the findings of severity Error.
func (r *Report) Errors() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != Error })
}

// Ignore removes the findings of a kind, and concludes anew.
func (r *Report) Ignore(kind Kind) {
	n := r.Count(kind)
	if n > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("%s is ignored, as you asked, and its count was %d", kind, n))
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Kind == kind })
	for i := range r.Findings {
		r.Findings[i].Shared = slices.DeleteFunc(r.Findings[i].Shared, func(s Shared) bool { return s.Kind == kind })
	}
	r.Conclude()
}

// Count adds up the findings of a kind.
func (r *Report) Count(kind Kind) int {
	n := 0
	for _, f := range r.Findings {
		if f.Kind == kind {
			n += f.Count
		}
	}
	return n
}

// Rate is a Count out of a Total. Low and High bound its 95% Wilson interval,
// and its method Share returns the count as a fraction.
type Rate = stats.Rate

// NewRate computes the interval.
func NewRate(count, total int) Rate { return stats.NewRate(count, total) }

// ToolRate is how many calls of a tool show a finding.
type ToolRate struct {
	Tool string `json:"tool"`
	Rate
}

// MethodRate is how many requests of a method show a finding.
type MethodRate struct {
	Method string `json:"method"`
	Rate
}

// Stats describes a group of requests.
type Stats struct {
	Name            string        `json:"name"`
	About           string        `json:"about,omitempty"` // what an experiment does
	Failed          Rate          `json:"failed"`
	Dropped         int           `json:"dropped"`
	Misrouted       int           `json:"misrouted"`
	SessionNotFound int           `json:"session_not_found"`
	Errors          int           `json:"errors"`
	ToolErrors      int           `json:"tool_errors"`
	Unknown         int           `json:"unknown"`          // outcome not seen; these are not in Failed.Total
	P50             time.Duration `json:"p50_ns,omitempty"` // zero when the evidence has no times
	P95             time.Duration `json:"p95_ns,omitempty"`
	// Failures divides the failed requests by how they ended, the most frequent first.
	Failures []Failure `json:"failures,omitempty"`
}

// Failure counts the requests that failed in one way.
type Failure struct {
	// Outcome is dropped, misrouted, session-not-found, tool-error, unexpected, no-response or error.
	Outcome string `json:"outcome"`
	Status  int    `json:"status,omitempty"` // of HTTP; zero if there was none, or it is not known
	Count   int    `json:"count"`
}

// Period is a slice of time.
type Period struct {
	Start    time.Time `json:"start"`
	Requests int       `json:"requests"`
	Failed   int       `json:"failed"`
}

// Lane is one request of a witness, with the store calls that matter. Its
// times count from the start of the witness.
type Lane struct {
	Method    string        `json:"method"`
	Tool      string        `json:"tool,omitempty"`
	RequestID string        `json:"request_id,omitempty"`
	Session   string        `json:"session,omitempty"`
	Instance  string        `json:"instance,omitempty"`
	TraceID   string        `json:"trace_id,omitempty"`
	Status    int           `json:"status,omitempty"`
	Code      int           `json:"code,omitempty"` // of the JSON-RPC error
	Outcome   string        `json:"outcome,omitempty"`
	Untimed   bool          `json:"untimed,omitempty"` // the times give the order only
	Start     time.Duration `json:"start_ns"`
	End       time.Duration `json:"end_ns"`
	Role      Role          `json:"role,omitempty"` // Guilty, where a finding points at the request and not at a call
	Note      string        `json:"note,omitempty"`
	// Stream is how the response arrived, if it was slow, had progress events or did not end well.
	Stream *diag.Stream `json:"stream,omitempty"`
	Calls  []Call       `json:"calls,omitempty"`
}

// Call is a store call in a lane.
type Call struct {
	Op    string        `json:"op"`
	Size  int           `json:"size"` // -1 when there is no value
	Flags []string      `json:"flags,omitempty"`
	Node  string        `json:"node,omitempty"` // primary or replica, for a call from the store's own log
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	Role  Role          `json:"role,omitempty"`
	Note  string        `json:"note,omitempty"`
}

// Role marks what matters in a witness.
type Role = verdict.Role

// The roles.
const (
	Guilty = verdict.Guilty // the call or the request that went wrong
	Missed = verdict.Missed // the write that the guilty call did not see
	Misled = verdict.Misled // the read that got the guilty write in place of the missed one
)
