package httpmw

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// writeDeadline finds out whether the server's WriteTimeout cut a response off.
// The handler does not learn of that unless it flushes.
type writeDeadline struct {
	passed atomic.Bool // a write failed because of it
	moved  atomic.Bool // the handler set another
}

// watch passes on the result of a write.
func (d *writeDeadline) watch(n int, err error) (int, error) {
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		d.passed.Store(true)
	}
	return n, err
}

// SetWriteDeadline is what a ResponseController calls.
func (w *writer) SetWriteDeadline(deadline time.Time) error {
	w.deadline.moved.Store(true)
	return http.NewResponseController(w.next).SetWriteDeadline(deadline)
}

// judge corrects the outcome of a request whose response did not, or may not, reach the client.
func (d *writeDeadline) judge(ctx context.Context, r *diag.Request) {
	if d.passed.Load() {
		r.Outcome, r.Reason = diag.Error, diag.NoResponse
		return
	}
	// An event stream is flushed, so its writes have told.
	if r.Outcome != diag.OK || r.Content == diag.EventStream || d.moved.Load() {
		return
	}
	server, _ := ctx.Value(http.ServerContextKey).(*http.Server)
	if server != nil && server.WriteTimeout > 0 && r.End.Sub(r.Start) > server.WriteTimeout {
		r.Outcome, r.Reason = 0, diag.PastDeadline // unless middleware further out moved it
	}
}
