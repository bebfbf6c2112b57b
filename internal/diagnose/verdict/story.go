package verdict

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// Story is one observation, told for a reader.
type Story struct {
	// Message is one line, and Detail says in sentences what the witness shows.
	Message, Detail string
	// Exhibits make the witness. If none is marked as Guilty, the observation's actor is.
	Exhibits []Exhibit
	// Gradual says that the fault builds up over many requests, so that none of them is a healthy example.
	Gradual bool
	// Cure, if set, replaces the cure and the limits of the finding's kind, because this witness calls for another.
	Cure string
}

// Exhibit is a call of a witness, or with no Op, a request.
type Exhibit struct {
	index.Call
	Role Role
	Note string
}

// UntimedStep is how far apart a witness draws the calls of a header, which have an order and no times.
// It leaves room for another request's call between two of them.
const UntimedStep = 2 * time.Nanosecond

// Role marks what matters in a witness.
type Role string

// The roles.
const (
	Guilty Role = "guilty" // the call or the request that went wrong
	Missed Role = "missed" // the write that the guilty call did not see
	Misled Role = "misled" // the read that got the guilty write in place of the missed one
)

// Show makes an exhibit of a call. One of no call is left out of the witness.
func Show(c index.Call, role Role, note string) Exhibit {
	if c.Op == nil {
		c.Actor = index.None
	}
	return Exhibit{c, role, note}
}

// ShowRequest makes an exhibit of a request.
func ShowRequest(request int32, note string) Exhibit {
	return Exhibit{Call: index.Call{Actor: request}, Note: note}
}

// AboutRequest tells what happened to a request, with that request as the witness.
func AboutRequest(x *index.Index, request int32, what string) Story {
	r := x.Request(request)
	message := Name(r) + " " + what
	if Answer(r) != "" {
		message += " (" + Answer(r) + ")"
	}
	return Story{Message: message, Exhibits: []Exhibit{ShowRequest(request, what)}}
}

// Answer words a response as "HTTP 400, JSON-RPC -32000", as far as either part is known.
func Answer(r *diag.Request) string {
	var parts []string
	if r.Status != 0 {
		parts = append(parts, fmt.Sprintf("HTTP %d", r.Status))
	}
	if r.Code != 0 {
		parts = append(parts, fmt.Sprintf("JSON-RPC %d", r.Code))
	}
	return strings.Join(parts, ", ")
}

// Seconds words a timer as "60.0 s".
func Seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

// Name words a request as "tools/list" or "tools/call search".
func Name(r *diag.Request) string {
	if r.Tool == "" {
		return r.Label()
	}
	return r.Label() + " " + r.Tool
}

// describeCall words a call as "read 142B" or "read miss".
func describeCall(op *diag.Op) string {
	switch {
	case op.Is(diag.Miss):
		return op.Kind.String() + " miss"
	case op.Size >= 0:
		return fmt.Sprintf("%s %dB", op.Kind, op.Size)
	}
	return op.Kind.String()
}

// Sequence words two calls as "write 42533B then read 142B".
func Sequence(first, second *diag.Op) string {
	text := describeCall(first) + " then " + describeCall(second)
	if first.Size == second.Size && first.Size >= 0 && (first.Value != second.Value || second.Is(diag.Stale|diag.Changed)) {
		text += " of other content"
	}
	return text
}

// Rank scores an observation's clarity by hints in order of weight. Each outweighs all that follow it.
func Rank(hints ...bool) int {
	n := 0
	for _, holds := range hints {
		n = 2*n + Points(holds)
	}
	return n
}

// Points scores an observation's clarity: one for each hint that holds.
func Points(hints ...bool) int {
	n := 0
	for _, holds := range hints {
		if holds {
			n++
		}
	}
	return n
}
