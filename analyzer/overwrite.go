package analyzer

const (
	raceCure = "Keep replies out of the session's value (storewrap.NewOutbox, goredis.NewOutbox), " +
		"or load, modify and save under a per-key lock (storewrap.Update)."
	raceLimits = "The read-your-writes buffer does not cure this: replies still go astray. A lock does not help while reads go to a replica, " +
		"and one in a single process does not cover other instances."
	raceSettle = "Export unsampled spans from every instance and analyze those, with --skew 0 if they share a clock. " +
		"For a server in another language, run mcpdiag probe, which sets parallel requests against sequential ones."
)

var concurrentOverwrite = check{
	Explanation: Explanation{
		Kind: ConcurrentOverwrite, IsCause: true,
		Title: "Parallel requests of one session overwrite each other's replies",
		Meaning: "A request saved the session, reloaded it and got what an overlapping request had written, and a response went " +
			"missing or astray; or it loaded another's unfinished save and delivered that reply. The store is correct: the requests share one value without a lock.",
		Cure: raceCure, Limits: raceLimits, Settle: raceSettle,
	},
	run: findOverwrites,
}

func findOverwrites(p *pass) {
	for _, o := range p.reads.odd.All() {
		h := hit{kind: ConcurrentOverwrite, actor: o.read.actor, write: o.missed.Op, clarity: one(!o.sameAsLoaded())}
		switch {
		case o.oddity == raced:
			// On a store that lags, the old value may have come from there instead.
			h.suspected, h.victim = o.sameAsLoaded() && p.confirmed[StaleRead], o.source
		case o.oddity == dirty:
			h.victim, h.clarity = o.source, -1
		case (o.oddity == unclear || o.oddity == unknown) && o.reload() && p.lost(o.read.actor) && o.loaded.Op != nil && !o.sameAsLoaded():
			h.suspected = true
		default:
			continue
		}
		h.alternatives = []Kind{StaleRead}
		h.tell = func() story {
			s := story{
				message: sequence(o.missed.Op, o.read.Op),
				proof:   "The reload returned the very value that an overlapping request wrote, and a response was lost.",
				exhibits: []exhibit{
					show(o.missed, Missed, "this request's save"), show(o.source, "", "another request's save"),
					show(o.read, Guilty, "returned the other request's value"),
				},
			}
			if h.suspected {
				s.proof = "The reload returned a value that is not this request's, but the evidence does not prove that it was written in between."
			}
			if o.oddity == dirty {
				s.message = describe(o.read.Op) + " loaded the unfinished save of another request"
				s.proof = "The load returned a value that only an overlapping request wrote, and the exchange carried a response that was not its own."
				s.exhibits = []exhibit{show(o.source, Missed, "another request's save"), s.exhibits[2]}
			}
			if o.source.Op == nil {
				s.exhibits = []exhibit{s.exhibits[0], show(o.read, Guilty, "returned a value that no recorded call wrote")}
			}
			return s
		}
		p.add(h)
	}
}
