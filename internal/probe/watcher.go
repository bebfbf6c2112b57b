package probe

import (
	"context"
	"io"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Watcher observes the server's store during a run. Session, Handle and Failed
// may be called concurrently, and only between Start and Stop. The ids and
// handles that they get are credentials.
type Watcher interface {
	// Start is called before the first request. Its error ends the run. Its
	// context may end before Stop is called.
	Start(ctx context.Context) error
	// Session is told each session id that the server issues, also with a failed initialize.
	Session(id string)
	// Handle is told each value that a scenario saves from a result.
	Handle(value string)
	// Failed is told of each recorded request that failed, unless the probe
	// asked for a refusal. The id is that of its session, or empty. The session
	// is not deleted before Failed returns.
	Failed(ctx context.Context, request diag.Request, id string)
	// Stop is called once after a Start that succeeded, when the sessions have
	// been deleted. It returns what the user should be told.
	Stop(ctx context.Context) (notices []string)

	// AddTo adds the evidence to a history that already holds the run's
	// requests. It may be called several times after Stop.
	AddTo(history *diag.History)
	// Save appends the evidence to a saved run, as OTLP JSON Lines.
	Save(w io.Writer) error
}

// unwatched is the Watcher of a run that has none.
type unwatched struct{}

func (unwatched) Start(context.Context) error                  { return nil }
func (unwatched) Session(string)                               {}
func (unwatched) Handle(string)                                {}
func (unwatched) Failed(context.Context, diag.Request, string) {}
func (unwatched) Stop(context.Context) []string                { return nil }
func (unwatched) AddTo(*diag.History)                          {}
func (unwatched) Save(io.Writer) error                         { return nil }
