package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

func (p *pass) noteSharing(write, read *access) {
	if write.Instance != read.Instance {
		if p.reads.shared == nil {
			p.reads.shared = map[diag.Instance]bool{}
		}
		p.reads.shared[write.Instance], p.reads.shared[read.Instance] = true, true
	}
}

// oneStore reports whether two instances are known to use the same store.
// Each may have a private one under the same keys.
func (p *pass) oneStore(a, b diag.Instance) bool {
	return a == b || p.reads.shared[a] && p.reads.shared[b]
}

// apart reports whether two calls on a key may have gone to different stores
// even if their instances share one, since each may have a cache beside it. A
// key that is the session's own, or on which a request fails, is taken to be in
// the shared one.
func (p *pass) apart(reg *register, a, b call) bool {
	if r := p.request(b.actor); a.Instance == b.Instance || r != nil && r.Session == b.Key || p.failed(a.actor) || p.failed(b.actor) {
		return false
	}
	if reg.handedOver == nil {
		handedOver := handsOver(reg)
		reg.handedOver = &handedOver
	}
	return !*reg.handedOver
}

// handsOver reports whether some instance read a value that only others wrote.
func handsOver(reg *register) bool {
	type origin struct {
		value    diag.ID
		instance diag.Instance
	}
	wrote := map[origin]bool{}
	for _, i := range reg.writes {
		wrote[origin{reg.ops[i].Value, reg.ops[i].Instance}] = true
	}
	for i := range reg.ops {
		if a := &reg.ops[i]; a.Kind == diag.Read && a.Value != 0 && !wrote[origin{a.Value, a.Instance}] {
			if use, _ := reg.use(a.Value); use.writes > 0 {
				return true
			}
		}
	}
	return false
}
