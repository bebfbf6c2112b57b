package index

import "github.com/mcpdiag/mcpdiag/diag"

// Trait is what the sender of a request vouches for. Facts and checks ask
// about traits, and never about the experiment that a request belongs to.
type Trait uint8

// The traits.
const (
	// Scripted: the request is valid, and nobody else uses its session.
	Scripted Trait = 1 << iota
	// Paced: the server had time to act on the handshake.
	Paced
	// Hurried: the request followed the handshake at once.
	Hurried
	// Together: the request was sent along with others of its session.
	Together
	// AfterDelete: the request carries the id of a session that its sender deleted.
	AfterDelete
	// WithoutID: the request leaves the session id out on purpose.
	WithoutID

	// Control is either of the traits that ask for a refusal.
	Control = AfterDelete | WithoutID
)

var traits = [...]Trait{
	diag.Setup:      Scripted,
	diag.Sequential: Scripted | Paced,
	diag.Fresh:      Scripted | Paced,
	diag.Parallel:   Scripted | Together,
	diag.Hurried:    Scripted | Hurried,
	diag.Deleted:    Scripted | AfterDelete,
	diag.NoSession:  Scripted | WithoutID,
	diag.Load:       Scripted,
}

// Has reports whether a request has any of the traits.
func Has(r *diag.Request, wanted Trait) bool { return traits[r.Step]&wanted != 0 }
