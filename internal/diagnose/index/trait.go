package index

import (
	"math"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Trait is what the sender of a request vouches for. Facts and checks ask
// about traits, and never about the experiment that a request belongs to.
type Trait uint32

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
	// NeverIssued: the request carries a well-formed session id that the server did not issue.
	NeverIssued
	// TooNew: the request names a newer revision than the server has.
	TooNew
	// HomeConnection: the request went over the connection of its session's handshake.
	HomeConnection
	// NewConnection: the request went over a connection that was opened for it.
	NewConnection
	// OwnSession: the request is alone on its session, even in a load run.
	OwnSession

	// ReadsBack: the request relies on state that earlier requests of its trace left.
	ReadsBack
	// BetweenClients: other clients took turns with the request's own, and no requests overlapped.
	BetweenClients
	// AmongClients: other clients sent their requests at the same time.
	AmongClients
	// Rechecks: the request repeats, after a pause, one of its trace that missed its state.
	Rechecks

	// Rotating: the request is one of a series whose routes recur, and whose subjects
	// are drawn at random. The requests of one trace ask for the same subject.
	Rotating
	// OneConnection: the whole series went over one connection.
	OneConnection
	// Ageing: the request is one of a series that asks for new and older subjects
	// in random order, each time on a new connection.
	Ageing

	// AroundStream: the request is a GET stream that its sender soon closes, or shares a trace with one.
	AroundStream
	// AroundSlowCall: the request is a call that takes long, or another client's request during it. They share a trace.
	AroundSlowCall
	// KeptInUse: the request's client never pauses for long. All that it sends shares a trace.
	KeptInUse
	// MayBeLate: the request's session may rightly have ended before it.
	MayBeLate

	// Control is any of the traits that ask for a refusal.
	Control = AfterDelete | WithoutID | NeverIssued | TooNew
	// Repeated is any of the traits of a request that asks for the same thing as others of its trace.
	Repeated = Rechecks | Rotating | Ageing
)

var traits = [math.MaxUint8 + 1]Trait{
	diag.Setup:      Scripted,
	diag.Sequential: Scripted | Paced | HomeConnection,
	diag.Fresh:      Scripted | Paced | NewConnection,
	diag.Parallel:   Scripted | Together,
	diag.Hurried:    Scripted | Hurried | HomeConnection,
	diag.Deleted:    Scripted | AfterDelete,
	diag.NoSession:  Scripted | WithoutID,
	diag.Load:       Scripted,
	diag.Clients:    Scripted | OwnSession,
	diag.Gate:       Scripted | Paced,

	diag.Altered:      Scripted | NeverIssued,
	diag.NewerVersion: Scripted | TooNew,
	diag.CrossOrigin:  Scripted,
	diag.Preflight:    Scripted,

	diag.Scenario:            Scripted | OwnSession,
	diag.Readback:            Scripted | OwnSession | ReadsBack,
	diag.InterleavedReadback: Scripted | OwnSession | ReadsBack | BetweenClients,
	diag.OverlappingReadback: Scripted | OwnSession | ReadsBack | AmongClients,
	diag.Recheck:             Scripted | Rechecks | Together,

	diag.InTurn:  Scripted | Rotating | OneConnection,
	diag.Swapped: Scripted | Rotating,
	diag.Paused:  Scripted | Ageing,

	diag.GetStream: Scripted | AroundStream,
	diag.Slow:      Scripted | AroundSlowCall,
	diag.Held:      Scripted | KeptInUse,
	diag.Parting:   Scripted | MayBeLate,
}

// Has reports whether a request has any of the traits.
func Has(r *diag.Request, wanted Trait) bool {
	return traits[r.Step]&wanted != 0 || wanted&NeverIssued != 0 && r.ID == diag.AlteredID
}

// SentTogether reports whether a probe sent a request alongside others of its session.
func SentTogether(r *diag.Request) bool {
	return Has(r, Together) || r.Concurrency > 1 && !Has(r, OwnSession)
}
