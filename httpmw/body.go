package httpmw

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxLeftover is how much of a body net/http reads by itself before it replies.
	maxLeftover = 256 << 10
	// leftoverWait bounds that read where net/http would not wait for the client.
	leftoverWait = 50 * time.Millisecond
	// maxUnsent is how much of a reply net/http holds before it sends the headers.
	maxUnsent = 2048
)

// body shows a request's bytes to the sniffer as the handler reads them.
type body struct {
	next io.ReadCloser
	w    http.ResponseWriter
	r    *http.Request

	reading sync.Mutex
	ended   atomic.Bool // a read has failed or reached the end, so there is nothing to catch up on
	mayRead bool        // more may come, and no 100 Continue is due

	mu        sync.Mutex        // guards the rest, and is never held during I/O
	seen      *wire.RequestBody // nil after detach
	offLimits bool
}

// tap puts b in place of the body of a POST.
func (b *body) tap(w http.ResponseWriter, r *http.Request) {
	if r.Body == nil || r.Body == http.NoBody || r.Method != http.MethodPost {
		return
	}
	b.next, b.w, b.r, b.mayRead = r.Body, w, r, r.Header["Expect"] == nil
	r.Body = b
}

func (b *body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	n, err := b.next.Read(p)
	b.mayRead = err == nil
	if err != nil {
		b.ended.Store(true)
	}
	if n > 0 {
		b.sniff(p[:n])
	}
	return n, err
}

func (b *body) sniff(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.seen != nil {
		_, _ = b.seen.Write(p)
	}
}

// detach ends the use of seen. Another goroutine may still read the body.
func (b *body) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.seen, b.offLimits = nil, true
}

func (b *body) Close() error {
	// On HTTP/1 a read that times out would cancel the running handler's context.
	if b.r.ProtoMajor > 1 || !b.r.Close {
		b.catchUp()
	}
	b.leaveAlone()
	return b.next.Close()
}

// message returns the request's message, if it has passed yet.
func (b *body) message() wire.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.seen == nil {
		return wire.Message{}
	}
	return b.seen.Message
}

func (b *body) method() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.seen == nil {
		return ""
	}
	return b.seen.Message.Method
}

// leaveAlone rules out catchUp. Once the reply is under way, a read may wait on
// a client that waits for the reply, or on HTTP/2 send a 100 Continue after it.
func (b *body) leaveAlone() {
	if b.ended.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.offLimits = true
}

// finish runs once the handler has returned. After it, a late Close from
// another goroutine does not touch the ResponseWriter.
func (b *body) finish(wanted bool) {
	if wanted && b.next != nil && !b.ended.Load() && wire.First(b.w.Header(), "Connection") != "close" {
		b.catchUp()
	}
	b.leaveAlone()
}

// catchUp reads a body that the handler is done with and has not read, as the
// Go SDKs do for an unknown session.
func (b *body) catchUp() {
	if b.ended.Load() || !b.reading.TryLock() {
		return
	}
	defer b.reading.Unlock()
	if b.mayRead && b.r.ContentLength <= maxLeftover && b.prepare() {
		b.mayRead = false
		rest, _ := io.ReadAll(io.LimitReader(b.next, maxLeftover)) // what fails to arrive stays unknown
		b.sniff(rest)
	}
}

// prepare reports whether catchUp may read. On a kept HTTP/1 connection
// net/http would read as much before it replies. Elsewhere it sets a deadline.
func (b *body) prepare() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.offLimits || b.seen.Ended() {
		return false
	}
	return b.r.ProtoMajor == 1 && !b.r.Close || http.NewResponseController(b.w).SetReadDeadline(time.Now().Add(leftoverWait)) == nil
}
