package httpmw

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/felixge/httpsnoop"
)

// interceptor stands between a handler and the ResponseWriter.
type interceptor interface {
	io.Writer
	writeHeader(status int)
	// flush reports whether the flush may go through.
	flush() bool
	hijacked()
}

// intercept returns a writer with exactly the optional interfaces of w, whose
// every way to send something goes through in.
func intercept(w http.ResponseWriter, in interceptor) http.ResponseWriter {
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc { return in.writeHeader },
		Write:       func(httpsnoop.WriteFunc) httpsnoop.WriteFunc { return in.Write },
		WriteString: func(httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
			return func(s string) (int, error) { return in.Write([]byte(s)) }
		},
		ReadFrom: func(httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) { return io.Copy(in, src) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				if in.flush() {
					next()
				}
			}
		},
		FlushError: func(next httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error {
				if in.flush() {
					return next()
				}
				return nil
			}
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, buffered, err := next()
				if err == nil {
					in.hijacked()
				}
				return conn, buffered, err
			}
		},
	})
}

// informational reports whether another status will follow.
func informational(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}
