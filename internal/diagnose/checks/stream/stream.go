// Package stream holds the checks on responses that stay open: the GET stream, and the stream of a slow call.
package stream

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// hung reports whether a request's sender gave up on it, or lost its connection. The request may be nil.
func hung(r *diag.Request) bool { return r != nil && r.Reason == diag.NoResponse }

// unanswered reports whether a call ended without its response, and with no error from the server.
func unanswered(r *diag.Request) bool { return r != nil && (r.Outcome == diag.Dropped || hung(r)) }

// worked reports whether a request was made and succeeded.
func worked(r *diag.Request) bool { return r != nil && !facts.Failed(r) && r.Outcome == diag.OK }

// withheld reports whether a GET's sender gave up waiting for its status line.
func withheld(r *diag.Request) bool { return r.Status == 0 && r.Stream.Ending == diag.Left }

// failsElsewhere reports whether an ordinary POST of another trace failed as r did. The stream is then not the cause.
func failsElsewhere(f *facts.Facts, r *diag.Request) bool {
	for i, other := range f.Scripted() {
		ordinary := other.Trace != r.Trace && other.Verb == diag.POST && !index.Has(other, index.AroundSlowCall)
		if ordinary && f.Suffered(i) && other.Status == r.Status && other.Outcome == r.Outcome && other.Reason == r.Reason {
			return true
		}
	}
	return false
}
