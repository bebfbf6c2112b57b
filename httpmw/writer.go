package httpmw

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// interceptor stands between a handler and the ResponseWriter.
type interceptor interface {
	io.Writer
	writeHeader(status int)
	// flush reports whether the flush may go through.
	flush() bool
	hijacked()
}

// writer sends everything through an interceptor, also where a
// ResponseController would otherwise unwrap its way past it, as it does past
// httpsnoop's hooks when the next writer offers only Unwrap.
type writer struct {
	next     http.ResponseWriter
	in       interceptor
	body     *body
	deadline writeDeadline
}

// expose returns w as a Flusher and a Hijacker only if the next writer can be
// one. Its other optional methods have a way to say that they are unsupported.
func (w *writer) expose() http.ResponseWriter {
	_, flushes := w.next.(http.Flusher)
	_, hijacks := w.next.(http.Hijacker)
	hijacks = hijacks || reaches[http.Hijacker](w.next)
	switch {
	case flushes && hijacks:
		return flushHijacker{flusher{w}}
	case flushes:
		return flusher{w}
	case hijacks:
		return hijacker{w}
	}
	return w
}

type (
	flusher       struct{ *writer }
	hijacker      struct{ *writer }
	flushHijacker struct{ flusher }
)

func (w flusher) Flush()                                             { _ = w.FlushError() }
func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error)      { return w.hijack() }
func (w flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

// reaches reports whether w, or a writer that it wraps, is a T.
func reaches[T any](w http.ResponseWriter) bool {
	for {
		if _, ok := w.(T); ok {
			return true
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
}

func (w *writer) Unwrap() http.ResponseWriter           { return w.next }
func (w *writer) Header() http.Header                   { return w.next.Header() }
func (w *writer) WriteHeader(status int)                { w.in.writeHeader(status) }
func (w *writer) Write(p []byte) (int, error)           { return w.deadline.watch(w.in.Write(p)) }
func (w *writer) WriteString(s string) (int, error)     { return w.Write([]byte(s)) }
func (w *writer) ReadFrom(src io.Reader) (int64, error) { return io.Copy(w.in, src) }

func (w *writer) FlushError() error {
	if reaches[http.Flusher](w.next) {
		if !w.in.flush() {
			return nil
		}
		w.body.leaveAlone()
	}
	_, err := w.deadline.watch(0, http.NewResponseController(w.next).Flush())
	return err
}

func (w *writer) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.next).Hijack()
	if err == nil {
		w.body.leaveAlone()
		w.in.hijacked()
	}
	return conn, buffered, err
}

func (w *writer) EnableFullDuplex() error {
	w.body.leaveAlone()
	return http.NewResponseController(w.next).EnableFullDuplex()
}

func (w *writer) Push(target string, opts *http.PushOptions) error {
	if pusher, ok := w.next.(http.Pusher); ok {
		return pusher.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but frameworks such as Gin assert it unchecked.
func (w *writer) CloseNotify() <-chan bool {
	if notifier, ok := w.next.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// informational reports whether another status will follow.
func informational(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}
