package diag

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
