package analyzer

// Kind names a symptom or a cause.
type Kind string

// Symptoms: what a client suffers.
const (
	DroppedResponse   Kind = "dropped-response"
	MisroutedResponse Kind = "misrouted-response"
	SessionNotFound   Kind = "session-not-found"
	NonJSONResponse   Kind = "non-json-response"
	ErrorResponse     Kind = "error-response"
	Saturation        Kind = "saturation"
)

// Causes: what there is to fix.
const (
	StaleRead                 Kind = "stale-read"
	ConcurrentOverwrite       Kind = "concurrent-overwrite"
	LostUpdate                Kind = "lost-update"
	FailedWrite               Kind = "failed-write"
	FailedRead                Kind = "failed-read"
	NoSessionAffinity         Kind = "no-session-affinity"
	SessionLostOnRestart      Kind = "session-lost-on-restart"
	SessionGrowth             Kind = "session-growth"
	EndpointRedirect          Kind = "endpoint-redirect"
	SessionHeaderStripped     Kind = "session-header-stripped"
	WrongUnknownSessionStatus Kind = "wrong-unknown-session-status"
	InitializeRace            Kind = "initialize-race"
)

// Severity says whether a finding is a fault.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Confidence says whether the evidence rules the other causes out.
type Confidence string

// The confidences.
const (
	Confirmed Confidence = "confirmed"
	Suspected Confidence = "suspected"
)

// Explanation is what the reports and the manual say about a kind.
type Explanation struct {
	Kind    Kind
	IsCause bool
	Title   string // one line
	Meaning string
	Cure    string
	Limits  string // what the cure does not fix
	Settle  string // what to record when the finding is only suspected
}

// check is one kind with the code that finds it.
type check struct {
	Explanation
	key func(*pass, *register) // runs for each key of the store
	run func(*pass)            // runs once, after every key
}

// checks is in the order of running: a cause may claim requests that a symptom
// would otherwise count.
var checks = []*check{
	&failedWrite, &failedRead, &staleRead, &concurrentOverwrite, &lostUpdate, &sessionGrowth,
	&endpointRedirect, &sessionHeaderStripped, &initializeRace, &wrongUnknownSessionStatus,
	&noSessionAffinity, &sessionLostOnRestart,
	&droppedResponse, &misroutedResponse, &sessionNotFound, &nonJSONResponse, &errorResponse, &saturation,
}

// Explanations returns every kind, causes first.
func Explanations() []Explanation {
	all := make([]Explanation, len(checks))
	for i, c := range checks {
		all[i] = c.Explanation
	}
	return all
}

// Explain returns the explanation of a kind, if there is such a kind.
func Explain(kind Kind) (Explanation, bool) {
	for _, c := range checks {
		if c.Kind == kind {
			return c.Explanation, true
		}
	}
	return Explanation{}, false
}
