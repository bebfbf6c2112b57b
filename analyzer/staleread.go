package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var staleRead = check{
	Explanation: Explanation{
		Kind: StaleRead, IsCause: true,
		Title: "The store acknowledged a write, then answered a read with an older value",
		Meaning: "A read that began after a write was acknowledged returned an older value. Reads go to a replica or cache " +
			"that lags, and large values lag longest. A miss confirms it only if the key shows up again, because expiry, " +
			"eviction and an outage look the same.",
		Cure:   "Read sessions from the primary. Until then, storewrap.WithReadYourWrites() answers a request's reloads from its own writes.",
		Limits: "The buffer leaves stale reads between requests, and does not cure races. A lock does not help while reads go to a replica.",
		Settle: "Export unsampled spans from every instance (mcpdiag collect), with errors of the store recorded, and analyze those. " +
			"If the instances share a clock, pass --skew 0. For a server in another language, run mcpdiag probe, or analyze redis-cli MONITOR logs of each node.",
	},
	run: findStaleReads,
}

func findStaleReads(p *pass) {
	// Where many keys have a writer that the history lacks, so may the rest.
	hiddenWriter := p.reads.foreignKeys*50 > p.reads.keys
	whole := func(o *oddRead) bool {
		return (o.read.Seq != 0 || o.read.Is(diag.Deduced|diag.SizeOnly)) && p.complete(o.missed.Start, o.read.End) && !o.foreign && !hiddenWriter
	}
	sameStore := func(o *oddRead) bool { return p.oneStore(o.missed.Instance, o.read.Instance) && !o.apart }
	// What the end of a recording cannot prove by itself, it can once the store is known to lag.
	lags := false
	for _, o := range p.reads.odd.All() {
		lags = lags || o.oddity == older && !o.late && sameStore(o) && whole(o)
	}
	for _, o := range p.reads.odd.All() {
		failed, inferred := p.failed(o.read.actor), o.read.Is(diag.Deduced|diag.SizeOnly)
		h := hit{kind: StaleRead, actor: o.read.actor, write: o.missed.Op, clarity: one(o.reload()) + one(!o.read.Absent())}
		switch o.oddity {
		case older, returned:
			switch proven := whole(o) && (!o.late || lags); {
			case !sameStore(o):
				continue
			case proven && inferred:
				h.suspected, h.alternatives = true, []Kind{FailedWrite}
			case proven:
			case failed || o.reload() || o.read.Seq == 0 && !inferred:
				h.suspected, h.warning, h.alternatives = true, !failed, []Kind{ConcurrentOverwrite}
			default:
				continue
			}
		case vanished:
			if !o.reload() || !failed {
				continue
			}
			h.suspected, h.alternatives = true, []Kind{FailedWrite, FailedRead}
		case unknown, unclear:
			if !o.reload() || !p.lost(o.read.actor) || !o.sameAsLoaded() && o.loaded.Op != nil {
				continue
			}
			h.suspected, h.alternatives = true, []Kind{ConcurrentOverwrite}
		default:
			continue
		}
		h.warning = h.warning || o.read.Is(diag.Shadow)
		h.tell = func() story { return tellStale(o, h.suspected) }
		p.add(h)
	}
}

func tellStale(o *oddRead, suspected bool) story {
	s := story{message: sequence(o.missed.Op, o.read.Op)}
	origin, got := o.source, "returned the older value"
	if o.reload() && o.sameAsLoaded() {
		origin = o.loaded
	}
	switch {
	case o.oddity == returned:
		got = "found nothing"
		s.exhibits = append(s.exhibits, show(o.source, "", "the key is back, and nobody wrote it again"))
	case o.read.Absent():
		got = "found nothing"
	case o.oddity == unknown:
		got = "returned another value"
	default:
		s.exhibits = append(s.exhibits, show(origin, "", "the older value"))
	}
	s.exhibits = append(s.exhibits, show(o.missed, Missed, "acknowledged"), show(o.read, Guilty, got))
	switch {
	case o.read.Is(diag.Shadow):
		s.proof = "The buffer served the handler the right value, but the store behind it still lags."
	case o.read.Is(diag.Deduced | diag.SizeOnly):
		s.proof = "The read was served before the write reached that node. Its value is inferred, as the evidence shows no replies."
	case !suspected:
		s.proof = "The write was acknowledged before the read began, no other write can have put that value back, and no span is missing."
	case o.read.Absent():
		s.proof = "The key was gone straight after its write and was not seen again. Eviction, or an outage whose errors are swallowed, looks the same."
	case o.oddity == unclear:
		s.proof = "Another instance wrote the same value at about that time, and the clocks cannot say whether before or after."
	default:
		s.proof = "Evidence may be missing around the read, so another request may have written that value in between."
	}
	return s
}
