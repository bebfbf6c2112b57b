package settle

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// UnlessNoneRefused rules a refused write out if a watched store counted none.
// A store whose log shows none of the probe's keys may be the wrong one, and rules nothing out.
func UnlessNoneRefused(f *facts.Facts, otherwise verdict.Weight) verdict.Weight {
	if !otherwise.IsOpen() || !f.Watch.RefusedNothing || f.Watch.Logged && f.StoreCalls == 0 {
		return otherwise
	}
	return verdict.RuledOut("The store counted no refused write during the run.").Assuming("The server keeps this state in the store that was watched.")
}
