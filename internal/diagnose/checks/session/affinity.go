package session

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const (
	poolCure          = "Keep sessions, and the state behind handles, in a store that every instance shares under the same key names. Or run the server without sessions."
	poolLimits        = "Hashing on Mcp-Session-Id does not help, because initialize carries no id yet. Routing by client address or cookie does, until an instance restarts."
	statelessSettings = "To run without sessions, set Stateless in go-sdk, WithStateLess in mcp-go, or stateless_http on FastMCP's run() or http_app(). " +
		"In TypeScript, leave out sessionIdGenerator and make a new transport for each request."
)

// sessionNeeds is what following a session takes.
var sessionNeeds = []facts.Need{facts.Outcomes, facts.Refusals}

// NoAffinity is the check for instances that do not share their sessions.
var NoAffinity = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.NoSessionAffinity, IsCause: true,
		Title: "State lives in one instance, and requests reach the others",
		Meaning: "A session or a handle is known to one instance and unknown to another. Each instance or worker process keeps its own, " +
			"so every health check stays green. From outside, a shared store that lags looks the same.",
		Cure: poolCure, Ready: statelessSettings,
		Limits: poolLimits,
	},
	Needs:    append([]facts.Need{facts.SharedKeys}, sessionNeeds...),
	Patterns: []verdict.AnyPattern{unexplainedRefusal, keptApart, catchesUp, missedState, failsAwayFromHome, failsLikeUnknown},
	Advise: func(o verdict.Observation) (cure, limits string) {
		if o.OfHandle {
			return "Keep the state behind handles in a store that every instance shares under the same key names.",
				"Routing by client address or cookie helps only until an instance restarts, or another client uses the handle."
		}
		return poolCure, poolLimits
	},
}

// LostOnRestart is the check for sessions that die with their instance. The
// patterns of [NoAffinity] and of the store's lost keys have it as a rival.
var LostOnRestart = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.SessionLostOnRestart, IsCause: true,
		Title: "Sessions die with the instance that holds them",
		Meaning: "The instance that held the session is gone, and no request of the session succeeds afterwards. " +
			"Every deploy, crash or scale-in ends the sessions that were kept in its memory.",
		Cure: poolCure, Ready: statelessSettings,
		Limits: "The official clients return an error after the refusal. They do not start a new session by themselves.",
	},
	Needs: sessionNeeds,
}
