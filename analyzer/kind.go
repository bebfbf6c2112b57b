package analyzer

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
)

// Kind names a symptom or a cause. It is a string such as "stale-read".
type Kind = kind.Kind

// Symptoms: what a client suffers.
const (
	DroppedResponse   = kind.DroppedResponse
	MisroutedResponse = kind.MisroutedResponse
	SessionNotFound   = kind.SessionNotFound
	NonJSONResponse   = kind.NonJSONResponse
	ErrorResponse     = kind.ErrorResponse
	ToolError         = kind.ToolError
)

// Causes: what there is to fix.
const (
	StaleRead                 = kind.StaleRead
	ConcurrentOverwrite       = kind.ConcurrentOverwrite
	LostUpdate                = kind.LostUpdate
	FailedWrite               = kind.FailedWrite
	FailedRead                = kind.FailedRead
	StoreLostKey              = kind.StoreLostKey
	NoSessionAffinity         = kind.NoSessionAffinity
	SessionLostOnRestart      = kind.SessionLostOnRestart
	SessionExpiredEarly       = kind.SessionExpiredEarly
	SessionGrowth             = kind.SessionGrowth
	Saturation                = kind.Saturation
	EndpointRedirect          = kind.EndpointRedirect
	SessionHeaderStripped     = kind.SessionHeaderStripped
	WrongUnknownSessionStatus = kind.WrongUnknownSessionStatus
	InitializeRace            = kind.InitializeRace
	CORSBlocksSession         = kind.CORSBlocksSession
	RoutingHeaderStripped     = kind.RoutingHeaderStripped
	SharedTransport           = kind.SharedTransport
	MalformedReply            = kind.MalformedReply
	HostRefused               = kind.HostRefused
	VersionRefused            = kind.VersionRefused
	GetStreamBroken           = kind.GetStreamBroken
	ReplyOnWrongStream        = kind.ReplyOnWrongStream
	StreamBuffered            = kind.StreamBuffered
	StreamCut                 = kind.StreamCut
)

// Causes in the client.
const (
	ClientNoFallback        = kind.ClientNoFallback
	ClientIgnores404        = kind.ClientIgnores404
	ClientSkippedInitialize = kind.ClientSkippedInitialize
	ClientReusesID          = kind.ClientReusesID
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

// Explanation is what the reports and the manual say about a Kind: whether it
// IsCause, a Title of one line, its Meaning, its Cure, the cure's Limits,
// and where it is Ready to use.
type Explanation = kind.Explanation

// Explanations returns every kind, causes first.
func Explanations() []Explanation {
	all := make([]Explanation, len(checks.All))
	for i, c := range checks.All {
		all[i] = c.Explanation
	}
	return all
}

// Explain returns the explanation of a kind, if there is such a kind.
func Explain(k Kind) (Explanation, bool) {
	for _, c := range checks.All {
		if c.Kind == k {
			return c.Explanation, true
		}
	}
	return Explanation{}, false
}
