package session

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const (
	poolCure   = "Keep sessions and other state in a store that all instances share, under the same key names. Or run the server without sessions."
	poolLimits = "Do not route by a hash of Mcp-Session-Id. That fails because initialize carries no id yet. " +
		"Routing by client address or by cookie works, but only until an instance restarts."
	statelessSettings = "To run without sessions in go-sdk, set Stateless. In mcp-go, use WithStateLess. " +
		"In FastMCP, pass stateless_http to run() or http_app(). " +
		"In TypeScript, leave out sessionIdGenerator and create a new transport for each request."
)

// sessionNeeds is what following a session takes.
var sessionNeeds = []facts.Need{facts.Outcomes, facts.Refusals}

// NoAffinity is the check for instances that do not share their sessions.
var NoAffinity = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.NoSessionAffinity, IsCause: true,
		Title: "State lives in one instance, and requests reach the others",
		Meaning: "Each instance or worker process keeps its own state. " +
			"A request fails when it reaches an instance other than the one that holds its state. " +
			"That state is a session, or a handle: an id that one tool returns and another tool takes, such as a cart's. " +
			"Every instance is healthy by itself, so health checks stay green. Seen from outside, a shared store that lags can look the same.",
		Cure: poolCure, Ready: statelessSettings,
		Limits: poolLimits,
	},
	Needs:    append([]facts.Need{facts.SharedKeys}, sessionNeeds...),
	Patterns: []verdict.AnyPattern{unexplainedRefusal, keptApart, catchesUp, missedState, failsAwayFromHome, failsLikeUnknown},
	Advise: func(o verdict.Observation) (cure, limits string) {
		if o.OfHandle {
			return "Keep the state that tools pass ids for in a store that all instances share, under the same key names.",
				"Routing by client address or by cookie helps for a while. It fails when an instance restarts, or when another client uses the same id."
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
		Meaning: "The instance that held the session is gone, and every later request of that session fails. The server keeps its sessions in memory. " +
			"So every deploy, crash or scale-in ends some of them.",
		Cure: poolCure, Ready: statelessSettings,
		Limits: "When their session is refused, the official clients return an error. They do not start a new session by themselves.",
	},
	Needs: sessionNeeds,
}
