package httpmw_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
)

// nestings are the ways to combine the two middlewares.
var nestings = map[string]func(*rig, http.Handler) http.Handler{
	"observer outside": func(g *rig, h http.Handler) http.Handler { return g.observe(httpmw.JSONErrors(h, quiet)) },
	"observer inside":  func(g *rig, h http.Handler) http.Handler { return httpmw.JSONErrors(g.observe(h), quiet) },
}

// inEveryStack runs test with NewHandler alone and in both nestings.
func inEveryStack(t *testing.T, test func(g *rig, wrap func(http.HandlerFunc) http.Handler)) {
	overBothProtocols(t, "alone", func(g *rig) { test(g, func(h http.HandlerFunc) http.Handler { return g.observe(h) }) })
	inBothNestings(t, "", test)
}

func inBothNestings(t *testing.T, name string, test func(g *rig, wrap func(http.HandlerFunc) http.Handler)) {
	for nesting, wrap := range nestings {
		overBothProtocols(t, name+" "+nesting, func(g *rig) { test(g, func(h http.HandlerFunc) http.Handler { return wrap(g, h) }) })
	}
}

func TestLargeBodiesPassWhole(t *testing.T) {
	filler := strings.Repeat(`"0123456789abcde\"",`, 30_000)
	request := `{"params":{"a":[` + filler + `1]},"method":"tools/list","id":7}`
	response := `{"result":{"a":[` + filler + `1]},"id":7}`
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		got := g.serve(wrap(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			equal(g, "request", string(body), request)
			answer(200, jsonType, response)(w, r)
		})).post(request)
		equal(g, "response", got.body, response)
		g.expect("mcp.method.name", "tools/list", "mcpdiag.outcome", "ok", "http.response.body.size", fmt.Sprint(len(response)))
	})
}

func TestStreamIsNotBuffered(t *testing.T) {
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		received := make(chan struct{})
		g.serve(wrap(func(w http.ResponseWriter, r *http.Request) {
			answer(200, sseType, progress)(w, r)
			w.(http.Flusher).Flush()
			g.await(received)
			_, _ = io.WriteString(w, replyEvent)
		}))
		resp, err := g.server.Client().Do(g.request(strings.NewReader(call)))
		if err != nil {
			g.Fatal(err)
		}
		defer resp.Body.Close()
		_, err = io.ReadFull(resp.Body, make([]byte, len(progress)))
		close(received)
		rest, _ := io.ReadAll(resp.Body)
		equal(g, "error", err, nil)
		equal(g, "rest", string(rest), replyEvent)
	})
}

func TestWriterKeepsItsAbilities(t *testing.T) {
	abilities := func(w http.ResponseWriter) string {
		_, flusher := w.(http.Flusher)
		_, hijacker := w.(http.Hijacker)
		control := http.NewResponseController(w)
		return fmt.Sprint(flusher, hijacker, control.SetWriteDeadline(time.Time{}) == nil, control.EnableFullDuplex() == nil, control.Flush() == nil)
	}
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		var got string
		h := wrap(func(w http.ResponseWriter, _ *http.Request) { got = abilities(w) })
		g.serve(h).post(call)
		var bare string
		g.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { bare = abilities(w) })).post(call)
		equal(g, "real writer", got, bare)
		h.ServeHTTP(struct{ http.ResponseWriter }{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/", nil))
		equal(g, "plain writer", got, "false false false false false")
	})
}

func TestHijack(t *testing.T) {
	for name, wrap := range nestings {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			got := g.serve(behindUnwrap(wrap(g, g.working(func(w http.ResponseWriter, _ *http.Request) {
				conn, _, err := http.NewResponseController(w).Hijack()
				if err != nil {
					t.Error(err)
					return
				}
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nraw")
				_, err = io.WriteString(w, "more")
				equal(t, "a write after Hijack", err, http.ErrHijacked)
			})))).post(call)
			equal(t, "body", got.body, "raw")
			g.expect("mcpdiag.outcome", "", "http.response.status_code", "")
		})
	}
}

func TestEarlyHintsAreNotTheFinalStatus(t *testing.T) {
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		g.serve(wrap(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			g.working(answer(201, jsonType, reply))(w, r)
		}))
		r, hints := g.request(strings.NewReader(call)), 0
		got := g.do(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(int, textproto.MIMEHeader) error { hints++; return nil },
		})))
		equal(g, "hints", hints, 1)
		equal(g, "header", got.header.Get(diag.HeaderName), staleLine)
		g.expect("http.response.status_code", "201")
	})
}

func TestExpectContinue(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"read":    answer(200, jsonType, reply),
		"refused": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"refused and flushed": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", jsonType)
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, "{}")
			flush(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
				g.serve(wrap(handler)).server.Client().Transport.(*http.Transport).ExpectContinueTimeout = 2 * patience
				r, invited := g.request(strings.NewReader(call), "Expect", "100-continue"), false
				got := g.do(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{Got100Continue: func() { invited = true }})))
				equal(g, "accepted", got.status == 200, name == "read")
				if !g.http2 || name != "refused" { // HTTP/2 hides Expect from handlers
					equal(g, "100 Continue", invited, name == "read")
				}
			})
		})
	}
}

func refuseUnread(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "session not found", http.StatusNotFound)
}

func TestMethodOfABodyThatTheHandlerIgnores(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"unread":    refuseUnread,
		"half read": func(w http.ResponseWriter, r *http.Request) { _, _ = r.Body.Read(make([]byte, 9)); refuseUnread(w, r) },
		"closed":    func(w http.ResponseWriter, r *http.Request) { _ = r.Body.Close(); refuseUnread(w, r) },
	} {
		t.Run(name, func(t *testing.T) {
			inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
				g.serve(wrap(handler))
				// On HTTP/2 the wait for the body is short, and a busy machine may miss it.
				for try := 0; try == 0 || try < 10 && g.http2 && g.span().Name() == "POST"; try++ {
					g.post(call)
				}
				g.expect("mcp.method.name", "tools/call", "mcpdiag.outcome", "session-not-found")
			})
		})
	}
}

// Wherever net/http answers a client that has not sent its body, it still does.
func TestStalledClientGetsItsAnswer(t *testing.T) {
	const promise = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n"
	for name, c := range map[string]struct {
		head    string
		prepare func(http.ResponseWriter)
	}{
		"request closes":  {head: promise + "Connection: close\r\n"},
		"HTTP/1.0":        {head: strings.Replace(promise, "1.1", "1.0", 1)},
		"expects 100":     {head: promise + "Expect: 100-continue\r\n"},
		"huge":            {head: strings.Replace(promise, "99", "9999999", 1)},
		"response closes": {promise, func(w http.ResponseWriter) { w.Header().Set("Connection", "close") }},
		"full duplex":     {promise, func(w http.ResponseWriter) { _ = http.NewResponseController(w).EnableFullDuplex() }},
	} {
		for nesting, wrap := range nestings {
			t.Run(name+" "+nesting, func(t *testing.T) {
				g := newRig(t)
				g.serve(wrap(g, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if c.prepare != nil {
						c.prepare(w)
					}
					refuseUnread(w, r)
				})))
				conn, err := net.Dial("tcp", g.server.Listener.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				_, _ = io.WriteString(conn, c.head+"\r\n")
				if g.await(g.done); !t.Failed() {
					line, _ := bufio.NewReader(conn).ReadString('\n')
					equal(t, line, strings.Contains(line, " 404 "), true)
				}
			})
		}
	}
	t.Run("HTTP/2", func(t *testing.T) {
		g := newRig(t)
		g.http2 = true
		body, stalled := io.Pipe()
		defer stalled.Close()
		equal(t, "status", g.run(refuseUnread).do(g.request(body)).status, 404)
	})
}

func TestPanicIsRecordedAndGoesOn(t *testing.T) {
	g, cause := newRig(t), errors.New("boom")
	h := g.observe(g.working(func(http.ResponseWriter, *http.Request) { panic(cause) }))
	got := g.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			equal[any](t, "recovered", recover(), cause)
			w.WriteHeader(http.StatusTeapot)
		}()
		h.ServeHTTP(w, r)
	})).post(call)
	equal(t, "status", got.status, http.StatusTeapot)
	equal(t, "header", got.header.Get(diag.HeaderName), staleLine)
	g.expect("mcpdiag.outcome", "error", "error.type", "panic")
}

func TestOuterRequestGetsRouteAndUploads(t *testing.T) {
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	_ = errors.Join(parts.WriteField("a", "b"), parts.Close())
	for name, wrap := range nestings {
		mux, r := http.NewServeMux(), httptest.NewRequest(http.MethodPost, "/upload", bytes.NewReader(form.Bytes()))
		r.Header.Set("Content-Type", parts.FormDataContentType())
		mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, r *http.Request) { _ = r.ParseMultipartForm(1) })
		wrap(newRig(t), mux).ServeHTTP(httptest.NewRecorder(), r)
		equal(t, name, r.Pattern == "POST /upload" && r.MultipartForm != nil, true)
	}
}

// The race detector judges this one: goroutines outlive the handler, as in the
// official SDK, while the layers around it go on using the request.
func TestWorkThatOutlivesTheHandler(t *testing.T) {
	inEveryStack(t, func(g *rig, wrap func(http.HandlerFunc) http.Handler) {
		var late sync.WaitGroup
		h := wrap(func(w http.ResponseWriter, r *http.Request) {
			late.Add(1)
			go func() {
				defer late.Done()
				g.work(r)
			}()
			late.Add(1)
			go func() {
				defer late.Done()
				g.await(r.Context().Done())
				g.work(r)
				_ = r.Body.Close()
			}()
			r.Header.Set("Traceparent", "changed")
			refuseUnread(w, r)
		})
		g.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			late.Add(1)
			go func() {
				defer late.Done()
				equal(g, "untouched", r.Pattern == "" && r.MultipartForm == nil, true)
			}()
			h.ServeHTTP(w, r)
		})).post(call)
		late.Wait()
		equal(g, "spans", len(g.spans.Ended()), 7)
	})
}
