package diag

import (
	"net/http"

	"go.opentelemetry.io/otel/trace"
)

// Request is one HTTP exchange with an MCP endpoint.
type Request struct {
	Start, End   Time
	Method       string  // JSON-RPC method; empty when unknown or when there is none
	Tool         string  // the name of the tool that tools/call named; empty when unknown
	ID           string  // JSON-RPC id; empty for a notification
	Session      ID      // the session id that it carried; for initialize, the one issued
	Stream       *Stream // nil unless a probe or the proxy timed the response
	Seq          uint64
	Trace        trace.TraceID
	Span, Parent trace.SpanID
	Instance     Instance // the process that answered
	BodySize     Size
	Code         int32 // of the JSON-RPC error in the response; zero without one
	Status       uint16
	Concurrency  uint16 // the level of a load run; zero outside one
	Client       Client
	Verb         Verb
	Content      Content
	Outcome      Outcome
	Reason       Reason
	Step         Step
	Share        Share // that its instance kept
	Flags        RequestFlags
}

// Is reports whether any of the flags is set.
func (r *Request) Is(flags RequestFlags) bool { return r.Flags&flags != 0 }

// Lost reports whether a response went missing or astray.
func (r *Request) Lost() bool { return r.Outcome == Dropped || r.Outcome == Misrouted }

// Failed reports whether the outcome is known and not OK.
func (r *Request) Failed() bool { return r.Outcome > OK }

// Unsatisfied reports whether the server took the request in and did not give
// what it asked for. That leaves out a lost reply, a refused session, a
// challenge for credentials, a rate limit and a 5xx.
func (r *Request) Unsatisfied() bool {
	switch r.Status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		return false
	}
	answered := r.Reason == 0 || r.Reason == Internal || r.Reason == ToolError || r.Reason == Unexpected
	return r.Outcome == Error && answered && r.Status < http.StatusInternalServerError
}

// UnaskedError reports whether a request got an error that its sender had not
// set out to get. Such a status says nothing about how dead sessions are refused.
func (r *Request) UnaskedError() bool { return r.Outcome == Error && !r.Step.Control() }

// Busy reports whether the server said that it has no room for the request, or was out of reach.
func (r *Request) Busy() bool {
	switch r.Status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return r.Reason == Full || r.Reason == NoResponse
}

// Label returns the JSON-RPC method, or the HTTP method where there is none.
func (r *Request) Label() string {
	switch {
	case r.Method != "":
		return r.Method
	case r.Verb == GET || r.Verb == DELETE:
		return r.Verb.String()
	case r.Step == Preflight:
		return http.MethodOptions
	}
	return "(unknown method)"
}

// RequestFlags say where the evidence came from.
type RequestFlags uint16

// The request flags.
const (
	ClientView     RequestFlags = 1 << iota // seen by a client or a proxy, on its clock
	Transcript                              // from text: times give the order only
	GuessedSession                          // Session is the one last issued, as the request was not shown
	Foreign                                 // from instrumentation that knows only the OpenTelemetry conventions
	NotMCP                                  // other traffic through the same middleware
	FailuresOnly                            // from a log that leaves out the requests that went well
	HandlerOnly                             // from a span that starts once the session is accepted, so the source cannot show refusals
	OutsideSample                           // sampling by key left out other requests of its session, so it belongs in no rate
	CallsLeftOut                            // it also made store calls on keys outside the sample
	Copy                                    // copied as evidence, with aliases for its instance and its session
)
