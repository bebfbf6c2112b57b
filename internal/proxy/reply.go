package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// ending is how a reply came to an end.
type ending uint8

const (
	whole      ending = iota
	clientLeft        // or the proxy stopped
	brokeOff          // the connection to the target failed
	corrupt           // the body could not be unpacked
	unreadable        // the body is packed in a way that the proxy cannot follow
)

func endingOf(request context.Context, err error) ending {
	switch {
	case request.Err() != nil:
		return clientLeft
	case err != nil:
		return brokeOff
	}
	return whole
}

// reply shows a response's body to its call while the bytes pass on unchanged.
type reply struct {
	io.ReadCloser
	request  context.Context
	response *http.Response
	call     *call
	resumed  *call // the earlier call whose stream this one continues, or nil
	turn     *turn
	tap      *wire.StreamTap // nil unless the server can send requests here
	unpacker *unpacker       // nil unless the body is compressed
	size     int64
	ended    bool
}

// watch puts a reply in place of the response's body.
func (o *observer) watch(r *http.Request, response *http.Response, c *call, turn *turn) {
	p := &reply{ReadCloser: response.Body, request: r.Context(), response: response, call: c, turn: turn}
	if c.begin(response) == diag.EventStream {
		id := r.Header.Get("Last-Event-ID")
		if id != "" && r.Method == http.MethodGet && response.StatusCode == http.StatusOK {
			p.resumed = o.open.only(c.seen.Session, func(c *call) bool { return c.stoppedAt(id) })
		}
		if p.resumed != nil {
			p.resumed.resume()
		}
		if c.seen.Session != "" || r.Method == http.MethodPost {
			p.tap = &wire.StreamTap{Found: func(m *wire.Message) { o.noteMessage(c, m) }}
		}
	}
	if wire.Encoded(response.Header) {
		p.unpacker = newUnpacker(response.Header.Values("Content-Encoding"), p.see)
	}
	if response.StatusCode == http.StatusSwitchingProtocols { // its body is a connection, which must stay one
		p.end(unreadable)
		return
	}
	response.Body = p
}

func (p *reply) Read(b []byte) (int, error) {
	n, err := p.ReadCloser.Read(b)
	p.size += int64(n)
	switch {
	case n == 0:
	case p.unpacker != nil:
		p.unpacker.feed(b[:n])
	default:
		p.see(b[:n])
	}
	if err == io.EOF {
		p.end(whole)
	} else if err != nil {
		p.end(endingOf(p.request, err))
	}
	return n, err
}

func (p *reply) see(plain []byte) {
	p.call.see(plain)
	if p.resumed != nil {
		p.resumed.see(plain)
	}
	if p.tap != nil {
		_, _ = p.tap.Write(plain)
	}
}

// Close comes before the body's end only if the client takes no more.
func (p *reply) Close() error {
	p.end(clientLeft)
	return p.ReadCloser.Close()
}

func (p *reply) end(how ending) {
	if p.ended {
		return
	}
	p.ended = true
	if p.unpacker != nil {
		err := p.unpacker.close()
		switch {
		case errors.Is(err, errCannotUnpack) && how != brokeOff:
			how = unreadable
		case err != nil && how == whole:
			how = corrupt
		}
	}
	p.call.noteBody(p.size, p.response.Trailer)
	p.call.end(how)
	if p.resumed != nil {
		p.resumed.end(how)
	}
	// The span has ended by now, so the next request's cannot overlap it.
	p.turn.release()
}
