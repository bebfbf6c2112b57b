package httpmw

import (
	"context"
	"net/http"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// exchange is the state of one request under NewHandler.
type exchange struct {
	*handler
	seq      uint64
	show     bool // the request may see the headers
	reported bool // a counter or a reporter wants the outcome
	recorder *capture.Recorder
	outer    context.Context
	ctx      layer[exchange]
	span     *lazySpan
	body     body
	w        writer

	// mu guards the rest until ended is set, and then nothing changes: an SDK
	// may write from another goroutine, even late.
	mu          sync.Mutex
	ended       bool
	committed   bool
	untyped     bool // net/http will guess the content type from the first bytes
	taken       bool // the connection was hijacked
	cured       cure
	shownUpTo   uint64 // Seq of the last call before the header was set
	contentType string
	values      [2]string // of the two headers, to spare allocations
	seen        wire.Exchange
}

// sniffs reports whether anything needs the JSON-RPC messages. The header does not.
func (x *exchange) sniffs() bool { return x.span != nil || x.reported || x.comment }

// commit runs just before the headers are sent. It needs x.mu.
func (x *exchange) commit(status int) {
	if x.committed || x.ended {
		return
	}
	x.committed = true
	header, method := x.w.Header(), x.body.method()
	types, typed := header["Content-Type"]
	if len(types) > 0 {
		x.contentType = types[0]
	}
	// Only a span reports isError, which takes reading the result to its end.
	x.seen.SetResponse(status, x.contentType, header, method == "tools/call" && x.span.IsRecording())
	if wire.Encoded(header) {
		x.seen.Blind = diag.Compressed
	} else {
		x.untyped = !typed
	}
	if x.seen.Issued != "" && (x.seen.Session == "" || method == "initialize") {
		x.recorder.SetSession(x.seen.Issued)
	}
	x.setHeaders(header)
}

func (x *exchange) setHeaders(header http.Header) {
	if !x.show {
		return
	}
	x.shownUpTo = x.recorder.LastSeq()
	var room [4]diag.Entry
	if line := x.recorder.Line(room[:0]); len(line) > 0 {
		x.values[0] = line.String()
		header[diag.HeaderName] = x.values[0:1:1]
	}
	x.values[1] = x.source.String()
	header[diag.InstanceHeaderName] = x.values[1:2:2]
}

func (x *exchange) writeHeader(status int) {
	if !informational(status) {
		x.mu.Lock()
		x.commit(status)
		x.mu.Unlock()
	}
	x.w.next.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.see(p)
	n, err := x.w.next.Write(p)
	if err != nil {
		x.update(func() { x.seen.Blind = diag.ClientLeft })
	}
	return n, err
}

func (x *exchange) see(p []byte) {
	x.update(func() {
		if x.commit(http.StatusOK); !x.sniffs() {
			return
		}
		if x.untyped && len(p) > 0 {
			x.untyped, x.contentType = false, http.DetectContentType(p)
			x.seen.SetContentType(x.contentType)
		}
		if _, _ = x.seen.Write(p); x.seen.Response.Size > maxUnsent {
			x.body.leaveAlone()
		}
	})
}

func (x *exchange) flush() bool {
	x.update(func() {
		x.commit(http.StatusOK)
		x.untyped = false
	})
	return true
}

func (x *exchange) hijacked() {
	x.update(func() { x.taken, x.committed, x.seen.Blind = true, true, diag.Unseen })
}

// update calls change under x.mu, unless the request has ended.
func (x *exchange) update(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended {
		change()
	}
}

// finish runs when the handler has returned or panicked.
func (x *exchange) finish(r *http.Request, panicked bool) {
	defer x.recorder.Close()
	left := x.outer.Err() != nil
	x.body.finish(!left)
	x.update(func() {
		if !panicked {
			x.commit(http.StatusOK)
		} else if !x.committed {
			x.setHeaders(x.w.Header()) // for whoever recovers
		}
		if x.ended = true; left {
			x.seen.Blind = diag.ClientLeft
		}
	})
	if x.reported || x.span.IsRecording() {
		x.report(x.describe(panicked))
	}
	if x.span != nil {
		x.span.End()
	}
	if x.show && !x.taken && !panicked && x.recorder.LastSeq() > x.shownUpTo {
		x.sendLate(r)
	}
}
