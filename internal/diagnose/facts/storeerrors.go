package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// StoreError is a call that returned an error.
type StoreError struct {
	Call index.Call
	// Reload is the read with which the caller of a failed write went on.
	Reload index.Call
	// Retried says that the caller made the call again, with success.
	Retried bool
	// Filling says that the request did not get the key and then wrote it, as one does with a cache.
	Filling bool
	// Contended says that another request saved the key after this one had loaded it.
	Contended bool
}

func (s *scan) addStoreError(i int32) {
	failed := &s.reg.Calls[i]
	e := StoreError{Call: failed.Call, Reload: callOf(nil)}
	reloaded := false
	for next := range s.following(failed) {
		if e.Retried {
			break
		}
		if next.Is(diag.Failed) {
			continue
		}
		e.Retried = next.Kind == failed.Kind && (!failed.Mutates() || reloaded || next.Version == failed.Version)
		if next.Kind == diag.Read && !reloaded {
			e.Reload, reloaded = next.Call, true
		}
	}
	if failed.Actor == index.None {
		e.Retried = s.repeatedSoon(i)
	}
	e.Filling = s.fills(i)
	base := s.basis(failed)
	for _, j := range within(s.reg.Writes, s.begun) {
		w := &s.reg.Calls[j]
		if base != nil && failed.Mutates() && !w.Is(diag.Failed) && !w.SameActor(failed) && !w.Before(base) && !failed.Before(w) {
			e.Contended = true
		}
	}
	s.StoreErrors = appendMany(s.StoreErrors, e)
}

// repeatedSoon reports whether a call with no actor was soon made again from the same instance, with success.
func (s *scan) repeatedSoon(i int32) bool {
	failed := &s.reg.Calls[i]
	for _, next := range s.reg.Calls[i+1 : min(len(s.reg.Calls), int(i)+policy.Near)] {
		same := next.Kind == failed.Kind && next.Instance == failed.Instance && (!failed.Mutates() || next.Version == failed.Version)
		if same && !next.Is(diag.Failed) && next.Start.Sub(failed.End) < policy.LongRequest {
			return true
		}
	}
	return false
}

// fills reports whether call i is one of a pair: a request's first read of the key, which gave nothing, and a write straight after it.
func (s *scan) fills(i int32) bool {
	for j := i; j >= max(0, i-policy.InFlight); j-- {
		read := &s.reg.Calls[j]
		write := s.reg.At(read.Next)
		empty := read.Kind == diag.Read && read.Is(diag.Miss|diag.Failed) && read.Loaded == index.None && read.Wrote == index.None
		if empty && (j == i || read.Next == i) {
			return write != nil && write.Kind == diag.Write
		}
	}
	return false
}
