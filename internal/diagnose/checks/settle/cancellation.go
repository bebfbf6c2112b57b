package settle

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// ClaimCancelled is the claim that [UnseenCancellation] weighs.
const ClaimCancelled = "The client cancelled the call, so no response was due."

// UnseenCancellation weighs a cancellation that the recording lacks or misplaces,
// for a request that lost its response.
func UnseenCancellation(f *facts.Facts, i int32) verdict.Weight {
	r := f.Request(i)
	pool := f.FailuresOf(r)
	switch {
	case r.Outcome != diag.Dropped || index.Has(r, index.Scripted):
		return verdict.Irrelevant
	case r.Status == http.StatusAccepted:
		return verdict.RuledOut("The server answered 202, which is never right for a call.")
	case f.Doubt(i) == facts.NearCancellation:
		return verdict.Open(Clocks(f))
	case f.Coverage.WholeBetween(r, r):
		return verdict.RuledOut("No cancellation was recorded, and no span is missing.").Assuming("Every instance exports its spans.")
	}
	return verdict.OpenIf(pool.Cancellations > 0 || f.AllUnseen(r.Instance, pool.Dropped) >= policy.Chance, AllSpans(f, r.Instance))
}
