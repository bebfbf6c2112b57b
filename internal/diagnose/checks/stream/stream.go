// Package stream holds the checks on responses that stay open: the GET stream, and the stream of a slow call.
package stream

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
)

// hung reports whether a request's sender gave up on it, or lost its connection. The request may be nil.
func hung(r *diag.Request) bool { return r != nil && r.Reason == diag.NoResponse }

// unanswered reports whether a call ended without its response, and with no error from the server.
func unanswered(r *diag.Request) bool { return r != nil && (r.Outcome == diag.Dropped || hung(r)) }

// worked reports whether a request was made and succeeded.
func worked(r *diag.Request) bool { return r != nil && !facts.Failed(r) && r.Outcome == diag.OK }

// withheld reports whether a GET's sender gave up waiting for its status line.
func withheld(r *diag.Request) bool { return r.Status == 0 && r.Stream.Ending == diag.Left }
