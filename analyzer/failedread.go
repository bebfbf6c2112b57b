package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var failedRead = check{
	Explanation: Explanation{
		Kind: FailedRead, IsCause: true,
		Title: "The store failed a read",
		Meaning: "A read returned an error, or the wait for its lock ran out. Many servers take that for an unknown session, so an outage " +
			"logs every client out. It is a warning unless the request failed.",
		Cure:   "Fix the store or the way to it, and answer a failed read with 503, not 404, so that clients keep their sessions.",
		Settle: "Export spans, whose error.type says how the read failed.",
	},
	key: func(p *pass, reg *register) {
		for i := range reg.ops {
			if a := &reg.ops[i]; a.Is(diag.Failed) && !a.Mutates() && !a.Is(diag.Canceled|diag.Shadow) {
				p.addFailedRead(a.call)
			}
		}
	},
}

func (p *pass) addFailedRead(read call) {
	p.add(hit{kind: FailedRead, actor: read.actor, warning: !p.failed(read.actor), suspected: read.Is(diag.Untimed), tell: func() story {
		return story{describe(read.Op) + " returned an error", "The store returned an error for the call.", []exhibit{show(read, Guilty, "failed")}}
	}})
}
