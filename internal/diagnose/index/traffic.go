package index

import (
	"cmp"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Sent is a request as it was recorded beside its client. Its times are on that
// recorder's clock, even where the server's span was merged into it.
type Sent struct {
	*diag.Request
	Actor int32
}

// listTraffic fills in Traffic.
func (x *Index) listTraffic() {
	if x.RequestFlags&diag.ClientView == 0 {
		return
	}
	for i, r := range x.History.Requests.All() {
		if r.Client == 0 || r.Is(diag.NotMCP) {
			continue
		}
		actor, merged := x.merged[int32(i)]
		if !merged {
			actor = int32(i)
		}
		if x.request(actor) != nil && !Has(x.request(actor), Scripted) {
			x.Traffic = append(x.Traffic, Sent{r, actor})
		}
	}
	slices.SortFunc(x.Traffic, func(a, b Sent) int { return cmp.Or(cmp.Compare(a.Start, b.Start), x.Compare(a.Actor, b.Actor)) })
}
