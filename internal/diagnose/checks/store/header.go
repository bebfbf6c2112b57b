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
			// A value that is new to the request, and of another size, can be traced to its writer.
			o.Clarity = verdict.Points(s.Shows == facts.OtherValue && f.Overlapped(s.Request) && s.Write.Size != s.Reload.Size)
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
	TellAs: map[kind.Kind]func(*facts.Facts, *facts.Sign) verdict.Story{kind.ConcurrentOverwrite: tellHeaderRace},
}

// tellHeaderRace looks for the overwriting write in the headers of the requests that ran alongside.
func tellHeaderRace(f *facts.Facts, s *facts.Sign) verdict.Story {
	own, reload := index.Call{Op: s.Write, Actor: s.Request}, index.Call{Op: s.Reload, Actor: s.Request}
	saved := verdict.Show(own, verdict.Missed, noteSaved)
	for i := range alongside(f, s.Request) {
		for _, op := range f.Header(i) {
			if op.Kind != diag.Write || !op.Is(diag.Own) || !s.Write.Is(diag.Own) || op.Is(diag.Failed) || op.Size < 0 || op.Size != s.Reload.Size {
				continue
			}
			// A header has no times. If this write is the one, it came just after the request's own.
			placed := *op
			placed.Start = s.Write.Start + diag.Time(verdict.UntimedStep)*(diag.Time(s.Write.Seq)-diag.Time(op.Seq)) + 1
			other := index.Call{Op: &placed, Actor: i}
			return verdict.Story{
				Message: "a request's " + sized(own) + " was overwritten by " + anothers(other, own),
				Detail: "The X-Mcp-Diag header shows that the request saved a value, and read a different one back. " +
					"A request that ran at the same time wrote a value of just that size. Headers hold no times and no contents, so that write is inferred to be the one.",
				Exhibits: []verdict.Exhibit{saved, verdict.Show(other, verdict.Guilty, noteOverwrote), verdict.Show(reload, verdict.Misled, noteGotOthers)},
			}
		}
	}
	return verdict.Story{
		Message:  verdict.Sequence(s.Write, s.Reload),
		Detail:   "The X-Mcp-Diag header shows that the request saved a value, and read a different one back. It does not show who wrote that one.",
		Exhibits: append([]verdict.Exhibit{saved, verdict.Show(reload, verdict.Guilty, "did not return the saved value")}, overlapping(f, s.Request)...),
	}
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
