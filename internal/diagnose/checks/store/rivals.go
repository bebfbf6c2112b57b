// Package store holds the checks on what a session store did.
package store

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Claims that several patterns share.
const (
	claimLag       = "A replica or a cache answered with an older value."
	claimRace      = "Another request saved the key in between."
	claimRefused   = "The store refused the write."
	claimClocks    = "The clocks differ, so the calls really came in another order."
	claimMissing   = "The span of another write is missing."
	claimTwoStores = "The two calls went to different stores that use the same key."
	claimReformats = "The store reformats values, so equal content looks different."
)

// Reasons and notes that several patterns share.
const (
	becauseShared = "One instance has read what the other wrote, so they share the store."
	noteSaved     = "saved this request's value"
	noteOverwrote = "overwrote the other request's value"
	noteGotOthers = "got the other request's value back"
	noteAccepted  = "was accepted by the store"
)

// What exclusions take for granted.
const (
	assumesSteadyClocks = "No clock jumped more than once during the recording."
	assumesStatedSkew   = "The clocks differ by no more than --skew."
	assumesErrors       = "The store's wrapper reports every error."
)

// storeNeeds is what comparing reads with writes takes.
var storeNeeds = []facts.Need{facts.StoreCalls, facts.Values, facts.AllSpans, facts.SharedKeys}

// byOrder rules a rival out with the evidence for an order of two calls, or returns the weight for no evidence.
func byOrder(order facts.Order, oneClock string, otherwise verdict.Weight) verdict.Weight {
	switch order {
	case facts.ByOneClock:
		return verdict.RuledOut(oneClock)
	case facts.ByStatement:
		return verdict.RuledOut("The time between the calls is more than the clocks can differ.").Assuming(assumesStatedSkew)
	case facts.ByExchange:
		return verdict.RuledOut("The values that the two instances exchanged show how far their clocks can differ. The time between the calls is more than that.").
			Assuming(assumesSteadyClocks)
	default:
		return otherwise
	}
}

// missingSpan weighs a missing store call between two recorded ones.
func missingSpan(f *facts.Facts, first, last index.Call) verdict.Weight {
	switch {
	case last.Is(index.FromStoreLog):
		return verdict.RuledOut("The store's own log lists every command.")
	case f.Coverage.Whole(first.Op, last.Op):
		return verdict.RuledOut("The spans are numbered, and no number is missing between the calls.")
	}
	return verdict.Open(settle.AllSpans(f, last.Instance))
}

// refusedWrite weighs a write that failed without the evidence showing it.
func refusedWrite(write index.Call, seen bool) verdict.Weight {
	switch {
	case seen:
		return verdict.RuledOut("Another read returned the written value.")
	case write.Is(diag.Unacknowledged | diag.Opaque):
		return verdict.Open(settle.RedisErrors)
	case write.Is(index.FromStoreLog):
		return verdict.RuledOut("The store's own log shows that it accepted the write.")
	}
	return verdict.RuledOut("The write returned no error.").Assuming(assumesErrors)
}

// twoStores weighs two stores of one program behind a write and a read.
func twoStores(f *facts.Facts, path facts.Path, read index.Call, harmed bool) verdict.Weight {
	switch {
	case read.Is(index.FromStoreLog):
		return verdict.Irrelevant
	case f.Stores.SharedBySites(path):
		return verdict.RuledOut("The calls used the same store wrapper, or wrappers that have read each other's writes.")
	case harmed:
		return verdict.RuledOut("The request failed, so it had expected to find that write in this store.")
	}
	return verdict.Open("Record again with a current mcpdiag, or add the attribute mcpdiag.store to each store span.")
}

// reformats weighs a store that hands back other bytes than it was given.
func reformats(f *facts.Facts, key *facts.Key, read index.Call) verdict.Weight {
	store := f.Stores.Of(read)
	if key.Matches || store.KeepsBytes() || read.Is(index.FromStoreLog) {
		return verdict.Irrelevant
	}
	return verdict.OpenIf(store.Reformats(), "Record the values in a form that the store keeps byte for byte.")
}

// lostResponse returns the requests that may have made the calls and lost their response or their session.
func lostResponse(f *facts.Facts, calls ...index.Call) []int32 {
	var lost []int32
	for _, c := range calls {
		for _, i := range f.Sufferers(c) {
			if f.Suffered(i) && (f.Lost(i) || f.Refused(i)) {
				lost = append(lost, i)
			}
		}
	}
	return lost
}

// victims returns the requests that may have made the calls and failed with no excuse.
func victims(f *facts.Facts, calls ...index.Call) []int32 {
	var failed []int32
	for _, c := range calls {
		for _, i := range f.Sufferers(c) {
			if f.Suffered(i) {
				failed = append(failed, i)
			}
		}
	}
	return failed
}
