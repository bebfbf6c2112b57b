package httpmw

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxLeftover is how much of a body net/http reads by itself before it replies.
	maxLeftover = 256 << 10
	// leftoverWait bounds that read on HTTP/2, where the server would not wait.
	leftoverWait = 50 * time.Millisecond
)

// body shows a request's bytes to the sniffer as the handler reads them.
type body struct {
	io.ReadCloser
	mayRead bool // reading asks nothing of the client: no 100 Continue is due

	reading sync.Mutex
	ahead   bytes.Buffer // read on the handler's behalf, and still owed to it
	err     error        // follows ahead

	mu   sync.Mutex // guards seen, and is never held during I/O
	seen *wire.RequestBody
}

// tap puts b in place of the body of a POST.
func (b *body) tap(r *http.Request, seen *wire.RequestBody) {
	b.seen = seen
	if r.Body == nil || r.Body == http.NoBody || diag.ParseVerb(r.Method) != diag.POST {
		return
	}
	b.ReadCloser, b.mayRead = r.Body, r.Header["Expect"] == nil
	r.Body = b
}

func (b *body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.ahead.Len() > 0 {
		return b.ahead.Read(p)
	}
	if err := b.err; err != nil {
		b.err = nil
		return 0, err
	}
	n, err := b.ReadCloser.Read(p)
	b.sniff(p[:n])
	b.mayRead = err == nil
	return n, err
}

func (b *body) sniff(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.seen.Write(p)
}

// message returns the request's message, if it has passed yet.
func (b *body) message() wire.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.seen.Message
}

// catchUp reads a body that the handler answers without reading, as the Go
// SDKs do for an unknown session. It reads only what net/http would itself
// read before it sends the reply, so it delays nothing.
func (b *body) catchUp(w http.ResponseWriter, r *http.Request) {
	if b.ReadCloser == nil || !b.reading.TryLock() {
		return
	}
	defer b.reading.Unlock()
	if !b.mayRead || b.seen.Ended() || r.ContentLength > maxLeftover || wire.First(w.Header(), "Connection") == "close" {
		return
	}
	if r.ProtoMajor > 1 {
		control := http.NewResponseController(w)
		if control.SetReadDeadline(time.Now().Add(leftoverWait)) != nil {
			return
		}
		defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	}
	b.mayRead = false
	_, b.err = b.ahead.ReadFrom(io.LimitReader(b.ReadCloser, maxLeftover))
	b.sniff(b.ahead.Bytes())
}
