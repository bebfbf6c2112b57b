package proxy_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

func TestTargetDown(t *testing.T) {
	target := start(t, func(http.ResponseWriter, *http.Request) {})
	r := newRig(t, proxy.Config{Target: target.URL}, nil)
	target.Stop()
	if got := r.post(callOf(1)); got.status != http.StatusBadGateway {
		t.Errorf("%+v", got)
	}
	r.wantCalls("error no-response")
	r.wantVerdict("fault")
}

func TestCutReplies(t *testing.T) {
	whole := resultOf(1)
	for name, c := range map[string]struct {
		contentType, sent string
		clean             bool // the server ends the body properly
		want              string
	}{
		"stream before the response": {"text/event-stream", ": open\n\n", false, "error no-response"},
		"stream inside the response": {"text/event-stream", "data: " + whole[:len(whole)-1], false, "error no-response"},
		"stream inside the event":    {"text/event-stream", "data: " + whole, false, "error no-response"},
		"stream after the response":  {"text/event-stream", event(whole), false, "ok"},
		"stream closed early":        {"text/event-stream", ": open\n\n", true, "dropped"},
		"JSON":                       {"application/json", whole[:len(whole)-2], false, "error no-response"},
		"JSON closed early":          {"application/json", whole[:len(whole)-2], true, "error not-json"},
	} {
		t.Run(name, func(t *testing.T) {
			target := start(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				_, _ = io.WriteString(w, c.sent)
				w.(http.Flusher).Flush()
				if !c.clean {
					panic(http.ErrAbortHandler)
				}
			})
			r := newRig(t, proxy.Config{Target: target.URL}, nil)
			if got := r.post(callOf(1)); (got.err == nil) != c.clean {
				t.Errorf("the client got %+v", got)
			}
			r.wantCalls(c.want)
		})
	}
}

func TestBrokenListeningStreamIsNoFailure(t *testing.T) {
	target := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			stream(w, ": open\n\n")
			panic(http.ErrAbortHandler)
		}
		stream(w, event(resultOf(1)))
	})
	r := newRig(t, proxy.Config{Target: target.URL}, nil)
	r.post("")
	r.post(callOf(1))
	r.wantVerdict("ok")
}

// hanging returns a server that sends opening to call 1 and then nothing, and answers other messages.
func hanging(t *testing.T, opening string) string {
	return start(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case callOf(1):
			stream(w, opening)
			<-r.Context().Done()
		case callOf(2):
			stream(w, event(resultOf(2)))
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	}).URL
}

func TestUnansweredCalls(t *testing.T) {
	const failed, innocent = "error no-response", "client-left"
	for name, c := range map[string]struct {
		long, leaves    bool
		opening, reason string
		want            string
	}{
		"left at once":                  {leaves: true, want: innocent},
		"left after a long wait":        {leaves: true, long: true, want: failed},
		"stopped at once":               {want: innocent},
		"stopped after a long wait":     {long: true, want: failed},
		"stopped while the user thinks": {long: true, opening: event(question), want: innocent},
		"left with its answer":          {long: true, leaves: true, opening: event(resultOf(1)), want: "ok"},
		"timed out":                     {reason: "McpError: MCP error -32001: Request timed out", want: failed},
		"cancelled by the user":         {long: true, reason: "the user pressed stop", want: innocent},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, proxy.Config{Target: hanging(t, c.opening+": open\n\n")}, func(p *proxy.Proxy) {
				p.SetSilence(never)
				if c.long {
					p.SetSilence(0)
				}
			})
			r.post(callOf(2))
			leave := r.listen(r.request(context.Background(), callOf(1)))
			if c.reason != "" {
				r.post(cancellationOf(1, c.reason))
			}
			if c.leaves {
				leave()
			}
			r.wantCalls("ok", c.want)
			if c.want == failed {
				r.wantVerdict("fault")
			} else {
				r.wantVerdict("ok")
			}
		})
	}
}

func TestOnlyAClientThatLeftGaveUp(t *testing.T) {
	t.Parallel()
	for _, leaves := range []bool{true, false} {
		r := newRig(t, proxy.Config{Target: hanging(t, ": open\n\n")}, func(p *proxy.Proxy) { p.SetSilence(0) })
		leave := r.listen(r.request(context.Background(), callOf(1)))
		time.Sleep(300 * time.Millisecond) // the proxy keeps no timing of a shorter exchange
		if leaves {
			leave()
			testenv.Await(t, "a span", func() bool { return len(r.spans.Spans()) > 0 })
		}
		r.Drain()
		if headline := r.report().Headline; strings.Contains(headline, "the client gave up") != leaves {
			t.Errorf("the client left: %v, and the headline is %q", leaves, headline)
		}
	}
}

func TestCallWithoutASessionMayWaitForTheClient(t *testing.T) {
	r := newRig(t, proxy.Config{Target: hanging(t, event(question))}, func(p *proxy.Proxy) { p.SetSilence(0) })
	request := r.request(context.Background(), callOf(1))
	request.Header.Del("Mcp-Session-Id")
	leave := r.listen(request)
	leave()
	r.wantCalls("client-left")
}

func TestDrainWaitsForARunningCall(t *testing.T) {
	finish := make(chan struct{})
	target := start(t, func(w http.ResponseWriter, _ *http.Request) {
		stream(w, ": open\n\n")
		<-finish
		stream(w, event(resultOf(1)))
	})
	r := newRig(t, proxy.Config{Target: target.URL}, func(p *proxy.Proxy) { p.SetSilence(never) })
	r.listen(r.request(context.Background(), callOf(1)))
	go close(finish)
	r.Drain()
	r.Close()
	r.wantCalls("ok")
}

func TestResumedStreams(t *testing.T) {
	for name, c := range map[string]struct {
		broken, resumed bool
		replay, want    string
	}{
		"closed and resumed": {resumed: true, replay: resultOf(1), want: "ok"},
		"broken and resumed": {broken: true, resumed: true, replay: resultOf(1), want: "ok"},
		"never resumed":      {broken: true, want: "error no-response"},
		"resumed in vain":    {resumed: true, replay: notification, want: "error no-response"},
		"resumption refused": {resumed: true, want: "error no-response"},
	} {
		t.Run(name, func(t *testing.T) {
			target := start(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodPost:
					stream(w, "id: e1\ndata:\n\n")
					if c.broken {
						panic(http.ErrAbortHandler)
					}
				case c.replay == "":
					w.WriteHeader(http.StatusMethodNotAllowed)
				default:
					stream(w, "id: e2\n"+event(c.replay))
				}
			})
			r := newRig(t, proxy.Config{Target: target.URL}, func(p *proxy.Proxy) { p.SetSilence(0) })
			r.post(callOf(1))
			if c.resumed {
				get := r.request(context.Background(), "")
				get.Header.Set("Last-Event-ID", "e1")
				if got := do(get); !strings.Contains(got.body, c.replay) {
					t.Errorf("the client got %+v", got)
				}
			}
			r.wantCalls(c.want)
		})
	}
}
