package store

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// headerReload is a header that shows a store error, or a reload that contradicts its write.
var headerReload = verdict.Pattern[*facts.Sign]{
	Observe: func(f *facts.Facts, report func(*facts.Sign, verdict.Observation)) {
		for i := range f.Signs {
			s := &f.Signs[i]
			// A handler that polls for another request's write shows a new value, and succeeds.
			if s.Shows == facts.OtherValue && f.Outcome(s.Request) == diag.OK && !f.RanAlone(s.Request) {
				continue
			}
			o := verdict.Observation{Actor: s.Request, Call: s.Write, Reload: true, Mild: s.Reload != nil && s.Reload.Is(diag.Shadow), Harmed: f.Suffered(s.Request)}
			if o.Harmed {
				o.Victims = []int32{s.Request}
			}
			report(s, o)
		}
	},
	Rivals: []verdict.Rival[*facts.Sign]{
		{Cause: kind.StaleRead, Claim: claimLag, Weigh: onReload(func(f *facts.Facts, s *facts.Sign) verdict.Weight {
			if onlyInRaces(f, s.Request) {
				return verdict.RuledOut(becauseOnlyTogether)
			}
			return verdict.OpenIf(s.Shows == facts.OlderValue || f.RanAlone(s.Request), settle.StoreCalls(f))
		})},
		{Cause: kind.ConcurrentOverwrite, Claim: claimRace, Weigh: onReload(func(f *facts.Facts, s *facts.Sign) verdict.Weight { return raceFromOutside(f, s.Request) })},
		{Cause: kind.FailedWrite, Claim: claimRefused, Weigh: func(f *facts.Facts, s *facts.Sign) verdict.Weight {
			switch {
			case s.Shows == facts.ReadError:
				return verdict.Irrelevant
			case s.Shows == facts.WriteError:
				return verdict.Likely("")
			case onlyInRaces(f, s.Request):
				return verdict.RuledOut(becauseOnlyTogether)
			case s.Shows == facts.OtherValue:
				return verdict.RuledOut("After a refused write, the read would have returned the value that the request first loaded.")
			case s.Reload.Is(diag.Stale) && f.RanAlone(s.Request):
				return verdict.RuledOut("This server flags its calls in the header, and the write has no error flag.")
			}
			return verdict.Unlikely(settle.RedisErrors)
		}},
		{Cause: kind.FailedRead, Claim: "The store failed the read.", Weigh: func(_ *facts.Facts, s *facts.Sign) verdict.Weight {
			if s.Shows == facts.ReadError {
				return verdict.Likely("")
			}
			return verdict.Irrelevant
		}},
		{Cause: kind.StoreLostKey, Claim: "The store dropped the key.", Weigh: onReload(func(f *facts.Facts, s *facts.Sign) verdict.Weight {
			if s.Reload.Absent() && !onlyInRaces(f, s.Request) {
				return verdict.Unlikely(settle.RedisLosses)
			}
			return verdict.Irrelevant
		})},
		{Nature: verdict.Innocent, Claim: "The server stopped waiting for the call, or it recovered from the error.", Weigh: func(f *facts.Facts, s *facts.Sign) verdict.Weight {
			failed := s.Write
			if s.Shows == facts.ReadError {
				failed = s.Reload
			}
			switch {
			case !failed.Is(diag.Failed):
				return verdict.Irrelevant
			case !failed.Is(diag.TimedOut) && f.Suffered(s.Request) && index.Has(f.Request(s.Request), index.Scripted):
				return verdict.RuledOut("The store returned an error, and the request failed.")
			}
			return verdict.OpenIf(f.Outcome(s.Request) == diag.OK, settle.StoreCalls(f))
		}},
		{Nature: verdict.Harmless, Claim: "The handler expects other requests to change the key.", Weigh: onReload(func(f *facts.Facts, s *facts.Sign) verdict.Weight {
			if f.Outcome(s.Request) == diag.OK {
				return verdict.Open(settle.StoreCalls(f))
			}
			return verdict.Irrelevant
		})},
	},
	Tell: func(_ *facts.Facts, s *facts.Sign) verdict.Story {
		call := func(op *diag.Op) index.Call { return index.Call{Op: op, Actor: s.Request} }
		switch s.Shows {
		case facts.ReadError:
			return tellFailedRead(call(s.Reload))
		case facts.WriteError:
			return tellFailedWrite(call(s.Write), call(s.Reload))
		default:
			return verdict.Story{
				Message: verdict.Sequence(s.Write, s.Reload), Detail: "The X-Mcp-Diag header shows that the request saved a value. When it read the key again, it got a different one.",
				Exhibits: []verdict.Exhibit{
					verdict.Show(call(s.Loaded), "", "loaded the key"), verdict.Show(call(s.Write), verdict.Missed, "saved a new value"),
					verdict.Show(call(s.Reload), verdict.Guilty, "did not return the saved value"),
				},
			}
		}
	},
}

// onReload limits a rival to headers in which no call failed.
func onReload(weigh func(*facts.Facts, *facts.Sign) verdict.Weight) func(*facts.Facts, *facts.Sign) verdict.Weight {
	return func(f *facts.Facts, s *facts.Sign) verdict.Weight {
		if s.Shows == facts.ReadError || s.Shows == facts.WriteError {
			return verdict.Irrelevant
		}
		return weigh(f, s)
	}
}
