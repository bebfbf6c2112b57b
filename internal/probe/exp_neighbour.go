package probe

import (
	"context"
	"errors"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

var (
	errOneRequest = errors.New("the server served one request and fails all others")
	errOneSession = errors.New("the server admits no second client; the probe left its session open, because deleting a server's only session can end it for everybody")
)

// joinAsSecondClient makes a second handshake while the first session is open.
// It is no row of the table, because every run needs it before its first DELETE.
// The new session becomes a spare.
func (l *lab) joinAsSecondClient(ctx context.Context, first *session) {
	second := l.openAny(ctx)
	switch {
	case ctx.Err() != nil:
	case second != nil && second.ID == first.ID && first.ID != "":
		l.notice("every client gets the same session id, so the probe never deleted it")
		l.sharedID = first.ID
		l.forget(first)
		l.forget(second)
		fallthrough
	case second != nil:
		l.spare = append(l.spare, second)
	case !l.saw(refusesOutright):
	default:
		l.send(ctx, request{session: first, message: mcpclient.Ping, step: diag.Setup})
		l.forget(first)
		first.connection.CloseIdleConnections()
		if first.ID == "" {
			l.stop(errOneRequest)
		} else {
			l.stop(errOneSession)
		}
	}
}

// refusesOutright leaves out a server that is only full, and has room again after a DELETE.
func refusesOutright(r *Record) bool {
	return r.Method == mcpclient.Initialize.Method && r.Failed() && !r.Step.Control() && !r.Busy()
}
