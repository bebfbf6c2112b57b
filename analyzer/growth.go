package analyzer

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
)

var sessionGrowth = check{
	Explanation: Explanation{
		Kind: SessionGrowth, IsCause: true,
		Title: "A session's value grows with each request",
		Meaning: "Over 8 or more requests, the value that each one leaves behind keeps growing, by half and by 256 bytes at least. " +
			"Larger values replicate more slowly, and are the first that a full store refuses. It is a warning.",
		Cure: "Find what the session accumulates (replies never collected, history, logs), and cap it or move it to keys of its own with a TTL.",
	},
	key: findGrowth,
}

const minGrowingSaves = 8

// findGrowth looks at each request's last save, since a value may swell and shrink within one.
func findGrowth(p *pass, reg *register) {
	if !reg.plain || len(reg.writes) < minGrowingSaves {
		return
	}
	var first, last *access
	saves, grew := 0, 0
	for n, i := range reg.writes {
		w := &reg.ops[i]
		if w.Is(diag.Failed) || w.Size < 0 || n+1 < len(reg.writes) && reg.ops[reg.writes[n+1]].wrote == i {
			continue
		}
		if first == nil {
			first = w
		} else if w.Size > last.Size {
			grew++
		}
		last = w
		saves++
	}
	if saves < minGrowingSaves || grew*5 < (saves-1)*4 || last.Size-first.Size < max(256, first.Size/2) {
		return
	}
	from, to := first.call, last.call
	p.add(hit{kind: SessionGrowth, warning: true, actor: to.actor, write: to.Op, tell: func() story {
		return story{
			message:  fmt.Sprintf("a value grew from %dB to %dB over %d requests", from.Size, to.Size, saves),
			proof:    fmt.Sprintf("%d of its %d later saves were larger than the one before.", grew, saves-1),
			exhibits: []exhibit{show(from, "", "the first save"), show(to, Guilty, "the last save")},
		}
	}})
}
