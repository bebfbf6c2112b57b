package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var failedWrite = check{
	Explanation: Explanation{
		Kind: FailedWrite, IsCause: true,
		Title: "The store refused a write",
		Meaning: "A write or delete returned an error: the store is down, read-only or out of memory, which refuses large values first. " +
			"A caller that ignores the error then reloads the old value.",
		Cure:   "Fix the store (for Redis: maxmemory, its eviction policy, READONLY after a failover), and check every write's error, so that the client gets one.",
		Limits: "Neither the buffer nor a lock helps: the buffer never serves a refused write. httpmw.JSONErrors only makes the client fail at once.",
		Settle: "Export spans, whose error.type says how the write failed, and look at the store's own error counts (INFO errorstats).",
	},
	key: findFailedWrites,
}

// findFailedWrites leaves alone a write that its caller cancelled, and only
// warns of one that was retried with success.
func findFailedWrites(p *pass, reg *register) {
	for _, i := range reg.writes {
		w := &reg.ops[i]
		if !w.Is(diag.Failed) || w.Is(diag.Canceled) {
			continue
		}
		write, reload, retried := w.call, call{}, false
		for j := int(i) + 1; j < min(len(reg.ops), int(i)+maxAncestors); j++ {
			next := &reg.ops[j]
			if next.actor != w.actor || next.Is(diag.Failed) {
				continue
			}
			if retried = next.Kind == w.Kind && next.Value == w.Value; next.Kind == diag.Read {
				reload = next.call
			}
			break
		}
		p.add(hit{
			kind: FailedWrite, actor: w.actor, write: w.Op, warning: retried && !p.failed(w.actor), clarity: one(reload.Op != nil),
			tell: func() story { return tellFailedWrite(write, reload) },
		})
	}
}

func tellFailedWrite(write, reload call) story {
	s := story{message: describe(write.Op) + " was refused", proof: "The store returned an error for the write."}
	if reload.Op == nil {
		s.exhibits = []exhibit{show(write, Guilty, "refused")}
		return s
	}
	s.message = sequence(write.Op, reload.Op) + ": the write was refused"
	s.proof = "The store returned an error for the write, and the request went on to reload the key."
	s.exhibits = []exhibit{show(write, Missed, "refused"), show(reload, Guilty, "went on regardless")}
	return s
}
