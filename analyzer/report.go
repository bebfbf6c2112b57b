package analyzer

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// FormatVersion is the version of a Report's JSON form.
const FormatVersion = 1

// Report is the result of an analysis.
type Report struct {
	FormatVersion int        `json:"format_version"`
	Summary       Summary    `json:"summary"`
	Diagnosis     *Diagnosis `json:"diagnosis"` // the cause to fix first, or nil
	Findings      []Finding  `json:"findings"`
	Overall       Stats      `json:"overall"`
	Methods       []Stats    `json:"methods,omitempty"`
	Experiments   []Stats    `json:"experiments,omitempty"` // of a probe
	Levels        []Level    `json:"levels,omitempty"`      // of a load run
	OverTime      []Period   `json:"over_time,omitempty"`
	// Notices are about the evidence, and InputNotices about the files that it was read from.
	Notices      []string `json:"notices,omitempty"`
	InputNotices []string `json:"input_notices,omitempty"`
	Timeline     []Lane   `json:"timeline,omitempty"` // of one session; see [Timeline]
}

// Summary says how much evidence there was.
type Summary struct {
	Spans     int `json:"spans"`
	Requests  int `json:"requests"`
	StoreOps  int `json:"store_ops"`
	Instances int `json:"instances"`
	// Missing counts the sequence numbers that no span carries.
	Missing int `json:"missing_spans"`
	// Damaged is set by the reader of an input that it could not read whole.
	Damaged bool `json:"damaged,omitempty"`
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
	Count        int          `json:"count"`
	Message      string       `json:"message"`
	Alternatives []Kind       `json:"alternatives"` // the causes still open
	Explains     int          `json:"explains"`     // failed requests that a cause accounts for
	Rates        []MethodRate `json:"rates,omitempty"`
	Sizes        *SizeRange   `json:"sizes,omitempty"` // of the writes involved
	Proof        string       `json:"proof,omitempty"` // why the witness shows it
	Witness      []Lane       `json:"witness,omitempty"`
	Healthy      *Lane        `json:"healthy,omitempty"` // a request of the same method that went well
	Advice       Advice       `json:"advice"`
}

// Advice says what to do about a finding.
type Advice struct {
	Cure      string `json:"cure"`
	Limits    string `json:"limits,omitempty"`
	Settle    string `json:"settle,omitempty"`
	Reproduce string `json:"reproduce,omitempty"` // shell commands, from a probe
}

// SizeRange is in bytes.
type SizeRange struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// Errors returns the findings of severity Error.
func (r *Report) Errors() []Finding {
	var found []Finding
	for _, f := range r.Findings {
		if f.Severity == Error {
			found = append(found, f)
		}
	}
	return found
}

// Ignore removes the findings of a kind, and chooses the diagnosis anew.
func (r *Report) Ignore(kind Kind) {
	if n := r.Count(kind); n > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("%s was found %d times and is ignored", kind, n))
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Kind == kind })
	r.diagnose()
}

func (r *Report) diagnose() {
	r.Diagnosis = nil
	if i := slices.IndexFunc(r.Findings, isFault); i >= 0 {
		r.Diagnosis = &Diagnosis{r.Findings[i].Kind, r.Findings[i].Confidence}
	}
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

// Rate is a count out of a total.
type Rate struct {
	Count int `json:"count"`
	Total int `json:"total"`
	// Low and High bound the 95% Wilson interval.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// NewRate computes the interval.
func NewRate(count, total int) Rate {
	r := Rate{Count: count, Total: total, High: 1}
	if total > 0 {
		const z = 1.96
		n, p := float64(total), r.Share()
		mid, half := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
		r.Low, r.High = max(0, math.Floor((mid-half)/(1+z*z/n)*1e6)/1e6), min(1, math.Ceil((mid+half)/(1+z*z/n)*1e6)/1e6)
	}
	return r
}

// Share returns the count as a fraction of the total.
func (r Rate) Share() float64 { return float64(r.Count) / float64(max(r.Total, 1)) }

// Widespread reports whether a rate of failures is too high for ordinary traffic.
func (r Rate) Widespread() bool { return r.Count >= 5 && r.Low > 0.2 }

// MethodRate is how many requests of a method show a finding.
type MethodRate struct {
	Method string `json:"method"`
	Rate
}

// Stats describes a group of requests.
type Stats struct {
	Name            string        `json:"name"`
	Failed          Rate          `json:"failed"`
	Dropped         int           `json:"dropped"`
	Misrouted       int           `json:"misrouted"`
	SessionNotFound int           `json:"session_not_found"`
	Errors          int           `json:"errors"`
	Unknown         int           `json:"unknown"`          // outcome not seen; these are not in Failed.Total
	P50             time.Duration `json:"p50_ns,omitempty"` // zero when the evidence has no times
	P95             time.Duration `json:"p95_ns,omitempty"`
}

// Level is one concurrency of a load run.
type Level struct {
	Concurrency int     `json:"concurrency"`
	Throughput  float64 `json:"requests_per_second"`
	Overall     Stats   `json:"overall"`
	Methods     []Stats `json:"methods"`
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
	RequestID string        `json:"request_id,omitempty"`
	Session   string        `json:"session,omitempty"`
	Instance  string        `json:"instance,omitempty"`
	TraceID   string        `json:"trace_id,omitempty"`
	Status    int           `json:"status,omitempty"`
	Outcome   string        `json:"outcome,omitempty"`
	Untimed   bool          `json:"untimed,omitempty"` // the times give the order only
	Start     time.Duration `json:"start_ns"`
	End       time.Duration `json:"end_ns"`
	Note      string        `json:"note,omitempty"`
	Calls     []Call        `json:"calls,omitempty"`
}

// Call is a store call in a lane.
type Call struct {
	Op    string        `json:"op"`
	Size  int           `json:"size"` // -1 when there is no value
	Flags []string      `json:"flags,omitempty"`
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
	Role  Role          `json:"role,omitempty"`
	Note  string        `json:"note,omitempty"`
}

// Role marks the two calls that contradict each other.
type Role string

// The roles.
const (
	Guilty Role = "guilty" // the call that went wrong
	Missed Role = "missed" // the write that it did not see
)
