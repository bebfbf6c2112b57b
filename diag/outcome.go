package diag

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
