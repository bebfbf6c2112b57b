package diag

import (
	"net/http"
	"strings"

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
)

// Outcome is how an exchange ended. Zero means that it could not be seen.
type Outcome uint8

// The outcomes.
const (
	OK Outcome = iota + 1
	Dropped
	Misrouted
	SessionNotFound
	Error
)

var outcomes = []string{"", "ok", "dropped", "misrouted", "session-not-found", "error"}

func (o Outcome) String() string { return outcomes[o] }

// ParseOutcome returns zero for an unknown name.
func ParseOutcome(name []byte) Outcome { return parseName[Outcome](outcomes, name) }

// Reason qualifies an outcome, or says why there is none.
type Reason uint8

// The reasons.
const (
	Compressed      Reason = iota + 1 // the body was encoded
	Resumable                         // the stream closed early, and the client may resume it
	ClientLeft                        // the client went away
	Unseen                            // a body was not read, not saved or past a limit
	NotJSON                           // the body is neither JSON nor SSE
	SessionRequired                   // the server demanded a session id
	NotInitialized                    // the server had not seen the handshake
	Unsupported                       // the server lacks the method
	ToolError                         // the result had isError set
	Panic                             // the handler panicked
	NoResponse                        // the connection failed or timed out
	Internal                          // the JSON-RPC error has the code for an internal one
	PastDeadline                      // the response was written after the server's write timeout
	Unexpected                        // the result lacks what its sender had reason to expect
	InputRequired                     // the result asks for input that its sender could not give

	// These say why a client would not take a reply that the server sent.
	UnfinishedEvent // its event lacks the closing blank line
	ForeignEvent    // its event has a type other than "message"
	BareJSON        // it stands in an event stream without "data:"
	AnsweredAs202   // it came under status 202, whose body clients do not read
	NoContentType   // it has no Content-Type
	NullError       // it has "error": null beside its result
	NoResultType    // its result lacks resultType, which 2026-07-28 demands
	NoCacheHints    // its result lacks ttlMs or cacheScope, which 2026-07-28 demands
	LabelledStream  // the 202 for a notification claims to be an event stream

	BadHost        // the server does not answer to the request's Host
	TransportTaken // initialize was told that the server is in use already
	Full           // initialize was told that the server has no room for now

	// These say why a web page could not use its session.
	HeaderHidden     // the reply admits the origin, and does not expose the session header
	HeaderForbidden  // the preflight admits the origin, and not the session's headers
	PreflightRefused // the preflight does not admit the origin

	GaveUp // the request cancels a call that its client has waited too long for
)

var reasons = []string{"", "compressed", "resumable", "client-left", "unseen", "not-json",
	"session-required", "not-initialized", "unsupported", "tool-error", "panic", "no-response", "internal", "past-deadline", "unexpected", "input-required",
	"unfinished-event", "foreign-event", "bare-json", "answered-as-202", "no-content-type", "null-error", "no-result-type", "no-cache-hints", "labelled-stream",
	"bad-host", "transport-taken", "full", "header-hidden", "header-forbidden", "preflight-refused", "gave-up"}

func (r Reason) String() string { return reasons[r] }

// ParseReason returns zero for an unknown name.
func ParseReason(name []byte) Reason { return parseName[Reason](reasons, name) }

// Verb is an HTTP method. Zero means unknown.
type Verb uint8

// The methods that MCP uses, and the rest.
const (
	POST Verb = iota + 1
	GET
	DELETE
	OtherVerb
)

var verbs = []string{"", "POST", "GET", "DELETE", "_OTHER"}

func (v Verb) String() string { return verbs[v] }

// ParseVerb maps an HTTP method.
func ParseVerb(name string) Verb {
	for i, n := range verbs {
		if n == name {
			return Verb(i)
		}
	}
	return OtherVerb
}

// Content is the class of a response's content type. Zero means none.
type Content uint8

// The content classes.
const (
	JSON Content = iota + 1
	EventStream
	HTML
	OtherContent
)

var contents = []string{"", "application/json", "text/event-stream", "text/html", "text/plain"}

// String returns a media type of the class.
func (c Content) String() string { return contents[c] }

// ParseContent classifies the value of a Content-Type header.
func ParseContent(header string) Content {
	if header == "application/json" {
		return JSON
	}
	media, _, _ := strings.Cut(header, ";")
	switch media = strings.ToLower(strings.TrimSpace(media)); {
	case media == "":
		return 0
	case media == "application/json" || media == "application/json-rpc" || strings.HasSuffix(media, "+json"):
		return JSON
	case media == "text/event-stream":
		return EventStream
	case media == "text/html" || media == "application/xhtml+xml":
		return HTML
	}
	return OtherContent
}

// Step is the experiment of a probe that a request belongs to. Zero means
// ordinary traffic.
type Step uint8

// The experiments.
const (
	Setup      Step = iota + 1 // detection, handshakes and clean-up
	Sequential                 // one request at a time over a kept connection
	Fresh                      // one request at a time, each over a new connection
	Parallel                   // several requests at once on one session
	Hurried                    // a request straight after the handshake
	Deleted                    // a request with the id of a deleted session
	NoSession                  // a request that leaves the session id out
	Load                       // a level of a load run whose workers share a session
	Clients                    // a level of a load run whose workers have sessions of their own
	Gate                       // one of a fixed number of calls, made one at a time

	Altered      // a request with an issued session id, of which one character was changed
	NewerVersion // an initialize that names a newer revision than the server has, and was refused
	CrossOrigin  // an initialize with an Origin, as a web page sends it
	Preflight    // the OPTIONS request with which a browser asks whether it may send the session header

	Scenario            // a step of a scenario that relies on no earlier one
	Readback            // a step that does, while no other run is under way
	InterleavedReadback // the same, while other runs take turns with it
	OverlappingReadback // the same, while other runs send their requests too
	Recheck             // such a step again, a while after it failed

	// These ask for a few sessions or handles in random order. The requests for each share a trace.
	InTurn  // over one connection
	Swapped // over a few connections in turn
	Paused  // over new connections, before and after a pause

	// These keep a stream or a session open. The requests of one trial share a trace.
	GetStream // a GET stream, and the requests before, beside and after it
	Slow      // a call that takes long, and another client's request during it
	Held      // a session that stays in use for long, and its GET streams
	Parting   // the DELETE of a session that may have ended meanwhile
)

// steps holds the names under which runs are saved.
var steps = []string{
	Setup: "setup", Sequential: "sequential", Fresh: "fresh", Parallel: "parallel", Hurried: "hurried",
	Deleted: "deleted", NoSession: "no-session", Load: "load", Clients: "clients", Gate: "gate",
	Altered: "altered", NewerVersion: "newer-version", CrossOrigin: "cross-origin", Preflight: "preflight",
	Scenario: "scenario", Readback: "readback", InterleavedReadback: "interleaved-readback", OverlappingReadback: "overlapping-readback",
	Recheck: "recheck", InTurn: "in-turn", Swapped: "swapped", Paused: "paused",
	GetStream: "get-stream", Slow: "slow", Held: "held", Parting: "parting",
}

func (s Step) String() string { return steps[s] }

// ParseStep returns zero for an unknown name.
func ParseStep(name []byte) Step { return parseName[Step](steps, name) }

// AlteredID is the JSON-RPC id of the step [Altered]. By it the server's own
// spans show that the unknown session was sent on purpose.
const AlteredID = "mcpdiag-unknown-session"

// Control reports whether the experiment expects a refusal.
func (s Step) Control() bool {
	return s == Deleted || s == NoSession || s == Altered || s == NewerVersion
}

// ReadsBack reports whether the request relies on state that earlier steps of a scenario left.
func (s Step) ReadsBack() bool {
	return s == Readback || s == InterleavedReadback || s == OverlappingReadback
}
