package facts

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Failures is how often the requests of one pool fail with no excuse.
type Failures struct {
	// Rejected counts the errors that blame the request, and Challenged those about credentials or rate limits.
	Rejected, Challenged stats.Tally
	// Tools counts results with isError, for each tool.
	Tools map[string]*stats.Tally
	// Dropped counts the requests that got no response, and Cancellations the cancellations.
	Dropped, Cancellations int
	// Internal counts the errors with the code for an internal one.
	Internal int
	// Retried counts the errors after which the client sent the request again, with success.
	Retried int
}

// Blame is whom an error response blames.
type Blame uint8

// The blames.
const (
	OnServer      Blame = iota // a 5xx, a panic or no answer
	OnRequest                  // a 4xx or a JSON-RPC error
	OnCredentials              // a challenge for credentials, or a rate limit
)

// BlameOf classifies a request whose outcome is an error.
func BlameOf(r *diag.Request) Blame {
	challenges := []uint16{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}
	switch {
	case slices.Contains(challenges, r.Status):
		return OnCredentials
	case r.Status >= http.StatusInternalServerError && r.Status != http.StatusNotImplemented,
		r.Reason == diag.Panic, r.Reason == diag.NoResponse:
		return OnServer
	}
	return OnRequest
}

// IsError reports whether a request got an error that is no part of the protocol's own course.
func (f *Facts) IsError(request int32) bool {
	r := f.Request(request)
	exploring := r.Reason == diag.Unsupported || r.Verb > diag.POST && BlameOf(r) != OnServer
	return r.Outcome == diag.Error && f.excuses[request] == 0 && !f.Refused(request) && (!exploring || index.Has(r, index.Scripted))
}

// FailuresOf returns the failures of a request's pool.
func (f *Facts) FailuresOf(r *diag.Request) Failures { return valueAt(f.failures, f.Pool(r.Instance)) }

func (f *Facts) countFailures() {
	f.failures = map[diag.Instance]*Failures{}
	needsRates := false
	for i, r := range f.Notable() {
		pool := entry(f.failures, f.Pool(r.Instance))
		switch {
		case r.Method == index.Cancellation:
			pool.Cancellations++
		case f.excuses[i] == Retried:
			pool.Retried++
		case !f.Suffered(i):
		case r.Outcome == diag.Dropped:
			pool.Dropped++
		case r.Outcome == diag.Error || r.Reason == diag.ToolError:
			needsRates = true
			if r.Reason == diag.Internal {
				pool.Internal++
			}
		}
	}
	if !needsRates {
		return
	}
	f.addCensusSuccesses()
	for i, r := range f.All() {
		// A log that lists only the failures gives no rate.
		if r.Is(diag.FailuresOnly) || r.Outcome == 0 || index.Has(r, index.Control) {
			continue
		}
		pool, failed := entry(f.failures, f.Pool(r.Instance)), f.IsError(i)
		pool.Rejected.Add(failed && BlameOf(r) == OnRequest)
		pool.Challenged.Add(failed && BlameOf(r) == OnCredentials)
		if r.Method != "tools/call" {
			continue
		}
		if pool.Tools == nil {
			pool.Tools = map[string]*stats.Tally{}
		}
		entry(pool.Tools, r.Tool).Add(r.Reason == diag.ToolError && f.Suffered(i))
	}
}
