package wire

import (
	"bytes"
	"cmp"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/mcpdiag/mcpdiag/diag"
)

// JSON-RPC error codes.
const (
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInternal       = -32603
	CodeHeaderMismatch = -32020
	codeInvalidParams  = -32602
	codeNoResource     = -32002
)

// DroppedMessage is the error with which httpmw.JSONErrors answers for a lost
// reply. A client that meets it knows that the reply was dropped.
const DroppedMessage = "The server accepted the request but produced no response"

// PathAdvice says where to look for an endpoint that is not at the path given.
const PathAdvice = "Try / and /mcp. If an MCP app is mounted under /mcp in another app, its endpoint may be /mcp/mcp."

// The wordings of the MCP SDKs. Codes prove nothing, as each SDK has its own.
const unknownSession = `session( id)?[ :'"\\]+(not found|(has been |was )?terminated)|(invalid|unknown)( or (expired|missing))? session id|no valid session id|unknown session|\black session`

var (
	saysUnknownSession = regexp.MustCompile(`(?i)` + unknownSession)
	// In an error that is not about credentials, looser words will do.
	hintsUnknownSession = regexp.MustCompile(`(?i)(invalid|expired|no such|(could ?n[o']t|cannot) find( the)?) (mcp[ -])?session|session([ -]id)?[ :'"\\]+((is|has|was) )?(expired|invalid|unknown|closed|does ?n[o']t exist|no longer)`)
	// Inside a 200, a tool's own "browser session not found" must not count.
	isUnknownSession    = regexp.MustCompile(`(?i)^((bad request|not found|unauthorized|error|mcp error -?\d+): *)?(mcp )?(` + unknownSession + `)`)
	saysSessionRequired = regexp.MustCompile(`(?i)missing (mcp-)?session[ -]id|session([ -]id( header)?| header)( is)? required|new session can only be created|expect initialize request`)
	saysInitialized     = regexp.MustCompile(`(?i)already (been )?initiali[sz]ed|already connected to a transport|transport already started|transport cannot be reused`)
	saysFull            = regexp.MustCompile(`(?i)too many (\w+ )?(sessions|connections|clients)|(session|connection) limit|max(imum)? (\w+ ){0,3}(sessions|connections)|at capacity`)
	saysBadHost         = regexp.MustCompile(`(?i)\bhost'? header\b|(invalid|unknown|untrusted|disallowed|forbidden) ?host|\bhost(name)?\b.{0,100}\bnot (allowed|permitted|trusted)`)
	namesHost           = regexp.MustCompile(`(?i)\bhost(name)?\b`)
	saysNotInitialized  = regexp.MustCompile(`(?i)(server|session) (is |has )?not (yet )?(been )?initiali[sz]ed|^not initiali[sz]ed|during session initialization|before initialization`)
)

// Exchange is what was seen of one HTTP request and its response.
type Exchange struct {
	Verb     diag.Verb
	Session  string // the id that the request carried
	Issued   string // the id in the response
	Version  string // from the request's header
	Request  RequestBody
	Response ResponseBody
	// Pseudonym is that of Session, where the caller has it already.
	Pseudonym diag.ID
	// Blind says why the response may hold more than was seen.
	Blind diag.Reason
	// OldTransport marks HTTP+SSE of 2024-11-05, where replies travel on another stream.
	OldTransport bool
}

// SetRequest takes what matters from the request's line and header.
func (x *Exchange) SetRequest(method string, u *url.URL, h http.Header) {
	x.Verb, x.Session, x.Version = diag.ParseVerb(method), First(h, SessionHeader), First(h, VersionHeader)
	if x.Session == "" && u != nil && u.RawQuery != "" {
		x.OldTransport = IsOldTransport(u.RawQuery)
	}
}

// IsOldTransport reports whether a URL or its query names a session, as those of HTTP+SSE do.
func IsOldTransport(query string) bool {
	query = strings.ToLower(query)
	return strings.Contains(query, "sessionid=") || strings.Contains(query, "session_id=")
}

// SetResponse takes what matters from the response's status and header. With
// deep set, results are read to their end, so that isError and a cut-off body
// are seen.
func (x *Exchange) SetResponse(status int, contentType string, h http.Header, deep bool) {
	x.Issued, x.Response.challenges = First(h, SessionHeader), status >= http.StatusBadRequest && First(h, "Www-Authenticate") != ""
	x.Response.status, x.Response.content, x.Response.scanner.shallow = status, diag.ParseContent(contentType), !deep
}

// SetContentType corrects the type given to SetResponse, before any Write.
func (x *Exchange) SetContentType(contentType string) {
	x.Response.content = diag.ParseContent(contentType)
}

// Write takes the response's body, after SetResponse. It never fails.
func (x *Exchange) Write(p []byte) (int, error) {
	x.Response.Size += int64(len(p))
	if x.Blind != diag.Compressed {
		x.Response.scan(p)
	}
	return len(p), nil
}

// Describe fills in what the exchange tells about r.
func (x *Exchange) Describe(r *diag.Request) {
	m := &x.Request.Message
	r.Method, r.Tool, r.ID, r.Verb = Printable(m.Method), m.toolName(), Printable(m.ID), x.Verb
	r.Status, r.Content, r.BodySize = uint16(x.Response.status), x.Response.content, diag.SizeOf(x.Response.Size)
	r.Code = ErrorCode(int64(x.Response.Failure.Code))
	r.Outcome, r.Reason = x.Judge()
	id := x.SessionID()
	if id == x.Session && x.Pseudonym != 0 {
		r.Session = x.Pseudonym
	} else {
		r.Session = diag.Pseudonym(id)
	}
}

// ErrorCode fits a peer's error code into the model. One that is too large counts as none.
func ErrorCode(code int64) int32 {
	if code < math.MinInt32 || code > math.MaxInt32 {
		return 0
	}
	return int32(code)
}

// SessionID returns the raw id of the exchange's session.
func (x *Exchange) SessionID() string {
	method := x.Request.Message.Method
	if method == "initialize" || x.Session == "" && method == "" {
		return x.Issued
	}
	return x.Session
}

// MaxPrintable is the most bytes that Printable keeps.
const MaxPrintable = 128

// Printable makes a peer's text fit for an attribute: short, and valid UTF-8,
// without which an exporter refuses the whole batch.
func Printable(s string) string {
	s = s[:min(len(s), MaxPrintable)]
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "?")
}

// Judge returns the outcome. What could not be seen has none.
func (x *Exchange) Judge() (diag.Outcome, diag.Reason) {
	switch status := x.Response.status; {
	case status == 0:
		return 0, x.Blind
	case status >= http.StatusInternalServerError && x.Blind == diag.ClientLeft:
		return diag.Error, diag.ClientLeft // a handler that gives up once the client has gone answers nobody
	case status >= http.StatusBadRequest:
		return x.judgeRefusal()
	case status >= http.StatusMultipleChoices && x.Verb == diag.POST:
		return diag.Error, 0
	case status >= http.StatusMultipleChoices || x.Verb > diag.POST:
		return diag.OK, 0
	}
	return x.judgeSuccess()
}

func (x *Exchange) judgeRefusal() (diag.Outcome, diag.Reason) {
	b := &x.Response
	reason := complaint(b.head)
	text := x.withoutID(b.head)
	switch sent := x.Session != ""; {
	case b.status == http.StatusMethodNotAllowed && x.Verb > diag.POST:
		return diag.OK, diag.Unsupported
	case b.Failure.Code == CodeMethodNotFound:
		return diag.Error, diag.Unsupported
	case b.Failure.Code == CodeHeaderMismatch:
		return diag.Error, 0
	case b.refusesHost():
		return diag.Error, diag.BadHost
	case x.findsTransportTaken(b.head):
		return diag.Error, diag.TransportTaken
	case x.Request.Message.Method == "initialize" && saysFull.Match(b.head):
		return diag.Error, diag.Full
	case x.Request.Message.Method == "server/discover" && !sent && (b.status == http.StatusBadRequest || b.status == http.StatusNotFound) && b.Failure.Code != codeInvalidParams:
		return diag.Error, diag.Unsupported // a server of the era before it
	case reason == diag.SessionRequired && (!sent || !saysUnknownSession.Match(text)):
	case (sent || x.Verb == 0) && saysUnknownSession.Match(text):
		return diag.SessionNotFound, 0
	case sent && (b.status == http.StatusBadRequest || b.status == http.StatusGone) && b.Failure.Code != codeInvalidParams && hintsUnknownSession.Match(text):
		return diag.SessionNotFound, 0
	case !sent && x.Verb == diag.POST && saysUnknownSession.Match(text):
		reason = diag.SessionRequired
	case sent && reason == diag.NotInitialized && b.status == http.StatusBadRequest:
		return diag.SessionNotFound, reason
	case b.Failure.Code == codeInvalidParams || b.Failure.Code == codeNoResource:
	// A framework answers 404 to a GET or DELETE that has no route.
	case sent && b.status == http.StatusNotFound && x.Verb == diag.POST && x.Version < Sessionless:
		return diag.SessionNotFound, reason
	}
	return diag.Error, reason
}

// refusesHost reports whether an error turns down the request's Host header.
func (b *ResponseBody) refusesHost() bool {
	switch b.status {
	case http.StatusMisdirectedRequest:
		return true
	case http.StatusForbidden: // a page may speak of a host for any reason
		return !b.challenges && (saysBadHost.Match(b.head) || b.content != diag.HTML && namesHost.Match(b.head))
	case http.StatusBadRequest:
		return b.Failure.Code != codeInvalidParams && saysBadHost.Match(b.head)
	}
	return false
}

// findsTransportTaken reports whether an error tells a new client that another one was there first.
func (x *Exchange) findsTransportTaken(text []byte) bool {
	return x.Request.Message.Method == "initialize" && x.Session == "" && saysInitialized.Match(text)
}

// withoutID takes the session's id out of a message, as in "Session 4f2a not found".
func (x *Exchange) withoutID(text []byte) []byte {
	const shortest = 8 // a shorter id may be part of any word
	if len(x.Session) < shortest {
		return text
	}
	return bytes.ReplaceAll(text, []byte(x.Session), nil)
}

// refusesInside reports whether a 2xx is a refusal of the session, as a JSON-RPC error or as bare text.
func (x *Exchange) refusesInside() bool {
	b := &x.Response
	text := b.head
	if b.Failure.IsError {
		text = []byte(b.Failure.Text)
	} else if len(text) == 0 || b.Answered() {
		return false
	}
	return (x.Session != "" || x.Verb == 0) && isUnknownSession.Match(bytes.TrimSpace(x.withoutID(text)))
}

func complaint(text []byte) diag.Reason {
	switch {
	case len(text) == 0:
	case saysSessionRequired.Match(text):
		return diag.SessionRequired
	case saysNotInitialized.Match(text):
		return diag.NotInitialized
	}
	return 0
}

func (x *Exchange) judgeSuccess() (diag.Outcome, diag.Reason) {
	req, b := &x.Request, &x.Response
	stream := b.content == diag.EventStream
	matchable := req.Known() && !req.calls.overflow && !b.answers.overflow
	switch {
	case x.refusesInside():
		return diag.SessionNotFound, 0
	// A server may refuse a client's response under that response's id.
	case matchable && !req.calls.covers(&b.answers) && (!req.replies || !b.Failure.IsError):
		return diag.Misrouted, 0
	case b.Failure.Text == DroppedMessage:
		return diag.Dropped, 0
	case b.Failure.Code == CodeMethodNotFound:
		return diag.Error, diag.Unsupported
	case b.Failure.IsError && x.findsTransportTaken([]byte(b.Failure.Text)):
		return diag.Error, diag.TransportTaken
	case b.Failure.Code == CodeInternal:
		return diag.Error, cmp.Or(complaint([]byte(b.Failure.Text)), diag.Internal)
	case b.Failure.IsError:
		return diag.Error, complaint([]byte(b.Failure.Text))
	case req.Known() && !req.Calls() && stream && b.status == http.StatusAccepted:
		return diag.OK, diag.LabelledStream
	case req.Known() && !req.Calls(), x.OldTransport && b.status == http.StatusAccepted:
		return diag.OK, 0
	case stream && req.Message.Method == listen: // either side may end it without a response
		return diag.OK, 0
	case matchable && b.answers.covers(&req.calls):
		return x.judgeAnswer()
	case x.Blind != 0 && (x.Blind != diag.Compressed || b.Size > 0):
		return 0, x.Blind
	case req.Ended() && !req.Known(): // not JSON-RPC, so no particular reply is due
		return 0, diag.Unseen
	case b.Size > 0 && b.status != http.StatusAccepted && !stream && !b.scanner.complete():
		return diag.Error, diag.NotJSON
	case !matchable:
		return 0, diag.Unseen
	case stream && b.events.sawJSON:
		return diag.Error, diag.BareJSON
	case x.resumable():
		return 0, diag.Resumable
	}
	return diag.Dropped, 0
}
