package httpmw

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// exchange is the state of one request under NewHandler.
type exchange struct {
	*handler
	seq         uint64
	path        string
	wantsStream bool // it is a GET that accepts an event stream
	counted     bool // somebody reads the counter of requests
	verb        diag.Verb
	hasSession  bool // the request carries a session id
	recorder    capture.Recorder
	recording   capture.Context
	outer       context.Context
	ctx         layer[exchange]
	span        *lazySpan
	body        body
	w           writer

	// mu guards the rest until ended is set, and then nothing changes: an SDK
	// may write from another goroutine, even late.
	mu          sync.Mutex
	audience    audience
	route       route
	ended       bool
	failedFirst bool // the status is a 5xx that the client was still waiting for
	committed   bool
	untyped     bool // net/http will guess the content type from the first bytes
	taken       bool // the connection was hijacked
	cured       cure
	made, shown int // how many calls came before the header, and how many it stands for
	contentType string
	values      [2]string // of the two headers, to spare allocations
	*room                 // nil once the request is finished
}

// room is the largest part of a request's state. Nothing that outlives the
// request can reach it, so the next request uses it again.
type room struct {
	seen wire.Exchange
	// These describe the request once it has ended.
	request diag.Request
	message wire.Message
}

var spareRooms = sync.Pool{New: func() any { return new(room) }}

// sniffs reports whether anything needs the reply, or a body that the handler has not read.
func (x *exchange) sniffs() bool {
	return x.span != nil || x.counted || x.reporters != nil || x.comment
}

// MayIssue reports whether the request is an initialize, or could be one whose body is unread.
func (x *exchange) MayIssue() bool {
	method := x.body.method()
	return method == "initialize" || method == "" && x.verb == diag.POST && !x.hasSession
}

// commit runs just before the headers are sent, with the first bytes of the body
// if those are at hand. It needs x.mu.
func (x *exchange) commit(status int, body []byte) {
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
	x.seen.SetResponse(status, x.contentType, header, method == "tools/call" && x.mayExport())
	if wire.Encoded(header) {
		x.seen.Blind = diag.Compressed
	} else {
		x.untyped = !typed
	}
	// An id that only echoes the request's is the client's choice.
	if x.seen.Issued != "" && x.seen.Issued != x.seen.Session && (x.seen.Session == "" || method == "initialize") {
		x.recorder.IssueSession(x.seen.Issued, x.path)
	} else {
		x.settleRoute(method, status, body)
	}
	x.recorder.Settle()
	x.failedFirst = status >= http.StatusInternalServerError && !errors.Is(x.outer.Err(), context.Canceled)
	x.setHeaders(header)
}

func (x *exchange) setHeaders(header http.Header) {
	x.settleAudience()
	if x.audience == nobody {
		return
	}
	x.made = x.recorder.Calls()
	var few [4]diag.Entry
	line := x.visibleCalls(few[:0])
	if len(line) > 0 {
		x.shown = countCalls(line)
		x.values[0] = line.String()
		header[diag.HeaderName] = x.values[0:1:1]
	}
	x.values[1] = x.source.String()
	header[diag.InstanceHeaderName] = x.values[1:2:2]
}

func (x *exchange) writeHeader(status int) {
	if !informational(status) {
		x.mu.Lock()
		x.commit(status, nil)
		x.mu.Unlock()
	}
	x.w.next.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.see(p)
	n, err := x.w.next.Write(p)
	if err != nil {
		x.update(x.clientLeft)
	}
	return n, err
}

// clientLeft needs x.mu. A client that leaves after a server error does not excuse it.
func (x *exchange) clientLeft() {
	if !x.failedFirst {
		x.seen.Blind = diag.ClientLeft
	}
}

func (x *exchange) see(p []byte) {
	x.update(func() {
		x.commit(http.StatusOK, p)
		if !x.sniffs() {
			return
		}
		if x.untyped && len(p) > 0 {
			x.untyped, x.contentType = false, http.DetectContentType(p)
			x.seen.SetContentType(x.contentType)
		}
		_, _ = x.seen.Write(p)
		if x.seen.Response.Size > maxUnsent {
			x.body.leaveAlone()
		}
	})
}

func (x *exchange) flush() bool {
	x.update(func() {
		x.commit(http.StatusOK, nil)
		x.untyped = false
	})
	return true
}

func (x *exchange) hijacked() {
	x.update(func() { x.taken, x.committed, x.seen.Blind = true, true, diag.Unseen })
	x.recorder.Settle()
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
	defer x.release()
	left := x.outer.Err() != nil
	x.body.finish(!left)
	var settled bool
	x.update(func() {
		settled = x.committed
		if !panicked {
			x.commit(http.StatusOK, nil)
		} else if !x.committed {
			x.settleRoute(x.body.method(), http.StatusInternalServerError, nil)
			x.setHeaders(x.w.Header()) // for whoever recovers
		}
		x.ended = true
		if left {
			x.clientLeft()
		}
	})
	if !settled {
		x.recorder.Settle()
	}
	if x.mayExport() || x.counted || x.reporters != nil && !x.wentWell(panicked) {
		x.describe(panicked)
		x.report()
	}
	if x.span != nil {
		x.span.finish()
	}
	if x.audience != nobody && !x.taken && !panicked {
		x.sendLate(r)
	}
}

// release gives up the memory of a finished request. Late calls no longer reach it.
func (x *exchange) release() {
	x.recorder.Close()
	x.body.detach()
	*x.room = room{}
	spareRooms.Put(x.room)
	x.room = nil
}
