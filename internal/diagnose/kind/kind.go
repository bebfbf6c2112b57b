// Package kind names the symptoms and causes. Package analyzer exports the names.
package kind

// Kind names a symptom or a cause.
type Kind string

// Symptoms: what a client suffers.
const (
	DroppedResponse   Kind = "dropped-response"
	MisroutedResponse Kind = "misrouted-response"
	SessionNotFound   Kind = "session-not-found"
	NonJSONResponse   Kind = "non-json-response"
	ErrorResponse     Kind = "error-response"
	ToolError         Kind = "tool-error"
)

// Causes: what there is to fix.
const (
	StaleRead                 Kind = "stale-read"
	ConcurrentOverwrite       Kind = "concurrent-overwrite"
	LostUpdate                Kind = "lost-update"
	FailedWrite               Kind = "failed-write"
	FailedRead                Kind = "failed-read"
	StoreLostKey              Kind = "store-lost-key"
	NoSessionAffinity         Kind = "no-session-affinity"
	SessionLostOnRestart      Kind = "session-lost-on-restart"
	SessionExpiredEarly       Kind = "session-expired-early"
	SessionGrowth             Kind = "session-growth"
	Saturation                Kind = "saturation"
	EndpointRedirect          Kind = "endpoint-redirect"
	SessionHeaderStripped     Kind = "session-header-stripped"
	WrongUnknownSessionStatus Kind = "wrong-unknown-session-status"
	InitializeRace            Kind = "initialize-race"
	CORSBlocksSession         Kind = "cors-blocks-session"
	RoutingHeaderStripped     Kind = "routing-header-stripped"
	SharedTransport           Kind = "shared-transport"
	MalformedReply            Kind = "malformed-reply"
	HostRefused               Kind = "host-refused"
	VersionRefused            Kind = "version-refused"
	GetStreamBroken           Kind = "get-stream-broken"
	ReplyOnWrongStream        Kind = "reply-on-wrong-stream"
	StreamBuffered            Kind = "stream-buffered"
	StreamCut                 Kind = "stream-cut"
)

// Causes in the client.
const (
	ClientNoFallback        Kind = "client-no-fallback"
	ClientIgnores404        Kind = "client-ignores-404"
	ClientSkippedInitialize Kind = "client-skipped-initialize"
	ClientReusesID          Kind = "client-reuses-id"
)

// Explanation is what the reports and the manual say about a kind.
type Explanation struct {
	Kind    Kind
	IsCause bool
	Title   string // one line
	Meaning string
	Cure    string // in words that fit any language
	Ready   string // where to find the cure ready-made, for each language
	Limits  string // what the cure does not fix
}
