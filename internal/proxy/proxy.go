// Package proxy observes a real client's traffic to an MCP server in any language.
package proxy

import (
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
	"go.opentelemetry.io/otel/propagation"

	"github.com/mcpdiag/mcpdiag/httpmw"
)

const (
	maxBody = 64 << 20
	// A client gets stall to send its body, and again to take each piece of the response.
	stall = time.Minute
	// patience is how long the server may take to begin its response.
	patience = 10 * time.Minute
)

// New returns a reverse proxy under httpmw.NewHandler, with JSONErrors between
// the two if jsonErrors is set. A path stays as it is, except that "/" goes to
// the target's.
func New(target string, jsonErrors bool, opts ...httpmw.Option) (http.Handler, error) {
	upstream, err := url.Parse(target)
	if err != nil || upstream.Host == "" || upstream.Scheme != "http" && upstream.Scheme != "https" {
		return nil, errors.New("--target must look like http://localhost:8080/mcp")
	}
	var handler http.Handler = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { rewrite(r, upstream) },
		ModifyResponse: func(r *http.Response) error { keepRedirectHere(r, upstream); return nil },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true, MaxIdleConnsPerHost: 256,
			IdleConnTimeout: time.Second, TLSHandshakeTimeout: stall, ResponseHeaderTimeout: patience,
		},
		BufferPool: new(buffers),
		ErrorLog:   log.New(io.Discard, "", 0), // its lines quote URLs
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			var tooLarge *http.MaxBytesError
			switch {
			case errors.As(err, &tooLarge):
				http.Error(w, "mcpdiag proxy: the request is larger than 64 MiB", http.StatusRequestEntityTooLarge)
			case r.Context().Err() == nil:
				http.Error(w, "mcpdiag proxy: no answer from the target", http.StatusBadGateway)
			}
		},
	}
	if jsonErrors {
		handler = httpmw.JSONErrors(handler)
	}
	return bounded(httpmw.NewHandler(handler, append(opts, httpmw.WithUpstream())...)), nil
}

func rewrite(r *httputil.ProxyRequest, upstream *url.URL) {
	out := r.Out.URL
	out.Scheme, out.Host, r.Out.Host = upstream.Scheme, upstream.Host, ""
	if out.Path == "/" {
		out.Path, out.RawPath = upstream.Path, upstream.RawPath
	}
	if out.Path == upstream.Path && upstream.RawQuery != "" {
		out.RawQuery = strings.TrimSuffix(upstream.RawQuery+"&"+out.RawQuery, "&")
	}
	if user := upstream.User; user != nil && r.Out.Header["Authorization"] == nil {
		password, _ := user.Password()
		r.Out.SetBasicAuth(user.Username(), password)
	}
	// The server's own span becomes a child of the proxy's, and the two count once.
	propagation.TraceContext{}.Inject(r.Out.Context(), propagation.HeaderCarrier(r.Out.Header))
}

// keepRedirectHere stops a redirect within the target from leading the client past the proxy.
func keepRedirectHere(r *http.Response, upstream *url.URL) {
	if to, err := url.Parse(r.Header.Get("Location")); err == nil && to.Scheme == upstream.Scheme && to.Host == upstream.Host && !strings.HasPrefix(to.Path, "//") {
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
		// The transport may still be reading the body when the response begins.
		_ = control.EnableFullDuplex()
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
