package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/mcpdiag/mcpdiag/internal/proxy/signin"
)

const (
	maxBody = 64 << 20
	// A client gets stall to send its body, and again to take each piece of the response.
	stall = time.Minute
	// maxHeaderWait is how long the server may take to begin its response.
	maxHeaderWait = 10 * time.Minute
)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true, MaxIdleConnsPerHost: 256,
		IdleConnTimeout: time.Second, TLSHandshakeTimeout: stall, ResponseHeaderTimeout: maxHeaderWait,
	}
}

// inboundKey finds the client's own request in the context of the one that is sent on.
type inboundKey struct{}

// newForwarder returns the handler that passes requests to the target.
func newForwarder(target *url.URL, transport http.RoundTripper, gateway *signin.Gateway) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out = r.Out.WithContext(context.WithValue(r.Out.Context(), inboundKey{}, r.In))
			aim(r.Out, target)
		},
		ModifyResponse: func(r *http.Response) error {
			keepRedirectHere(r, target)
			gateway.EditChallenges(r.Header, r.Request.Context().Value(inboundKey{}).(*http.Request))
			return nil
		},
		Transport:  transport,
		BufferPool: new(buffers),
		ErrorLog:   log.New(io.Discard, "", 0), // its lines quote URLs
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if tooLarge(err) {
				http.Error(w, "mcpdiag proxy: the request is larger than 64 MiB", http.StatusRequestEntityTooLarge)
			} else {
				http.Error(w, "mcpdiag proxy: no answer from the target", http.StatusBadGateway)
			}
		},
	}
}

func tooLarge(err error) bool {
	var limit *http.MaxBytesError
	return errors.As(err, &limit)
}

// aim addresses a request to the target.
func aim(r *http.Request, target *url.URL) {
	out := r.URL
	out.Scheme, out.Host, r.Host = target.Scheme, target.Host, ""
	if out.Path == "/" {
		out.Path, out.RawPath = target.Path, target.RawPath
	}
	if out.Path == target.Path && target.RawQuery != "" {
		out.RawQuery = strings.TrimSuffix(target.RawQuery+"&"+out.RawQuery, "&")
	}
	user := target.User
	if user != nil && r.Header["Authorization"] == nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
}

// keepRedirectHere stops a redirect within the target from leading the client past the proxy.
func keepRedirectHere(r *http.Response, target *url.URL) {
	to, err := url.Parse(r.Header.Get("Location"))
	if err == nil && to.Scheme == target.Scheme && to.Host == target.Host && !strings.HasPrefix(to.Path, "//") {
		r.Header.Set("Location", to.RequestURI())
	}
}

// bounded keeps a slow or endless client from holding a request for ever. A
// stream that is merely idle may last.
func bounded(next http.Handler) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(stall)) // net/http lifts it at the body's end
		}
		extend := func() { _ = control.SetWriteDeadline(time.Now().Add(stall)) }
		defer extend()
		next.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{Write: func(write httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				extend()
				return write(p)
			}
		}}), r)
	}), maxBody)
}

const bufferSize = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
