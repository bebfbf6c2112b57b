package proxy_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// wantNoOverlap checks that no two spans of a session overlap.
func (r *rig) wantNoOverlap() {
	r.t.Helper()
	spans := r.spans.Spans()
	slices.SortFunc(spans, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	busyUntil := map[string]time.Time{}
	for _, span := range spans {
		for _, kv := range span.Attributes() {
			if kv.Key != attr.Session {
				continue
			}
			if span.StartTime().Before(busyUntil[kv.Value.AsString()]) {
				r.t.Fatalf("%s overlaps another span of its session", span.Name())
			}
			busyUntil[kv.Value.AsString()] = span.EndTime()
		}
	}
}

func TestCuresTheRace(t *testing.T) {
	const workers, each = 8, 50
	failures := func(r *rig) (n int) {
		session := r.post(`{"jsonrpc":"2.0","id":0,"method":"initialize"}`).header.Get("Mcp-Session-Id")
		failed := make(chan bool)
		for worker := range workers {
			go func() {
				for i := range each {
					id := 1 + worker*each + i
					request := r.request(context.Background(), callOf(id))
					request.Header.Set("Mcp-Session-Id", session)
					failed <- !strings.HasPrefix(do(request).body, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result"`, id))
				}
			}()
		}
		for range workers * each {
			if <-failed {
				n++
			}
		}
		return n
	}
	target := startDemo(t, "race")
	plain := newRig(t, proxy.Config{Target: target}, nil)
	cured := newRig(t, proxy.Config{Target: target, Serialize: true}, nil)
	before, after := failures(plain), failures(cured)
	t.Logf("%d of %d calls failed, and %d with Serialize", before, workers*each, after)
	if before == 0 || after > 0 {
		t.Fail()
	}
	plain.wantVerdict("fault")
	cured.wantVerdict("ok")
	cured.wantNoOverlap()
}

func TestSerializedStaleReadsAreNotARace(t *testing.T) {
	r := newRig(t, proxy.Config{Target: startDemo(t, "stale-read"), Serialize: true}, nil)
	session := r.post(`{"jsonrpc":"2.0","id":0,"method":"initialize"}`).header.Get("Mcp-Session-Id")
	var wg sync.WaitGroup
	for id := range 200 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			request := r.request(context.Background(), fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/list"}`, id+1))
			request.Header.Set("Mcp-Session-Id", session)
			do(request)
		}()
	}
	wg.Wait()
	report := r.report()
	if d := report.Diagnosis; d == nil || d.Cause != analyzer.StaleRead || report.Count(analyzer.ConcurrentOverwrite) > 0 {
		t.Errorf("%+v", report.Findings)
	}
}

// A server like the PHP SDK loads and saves the session for every kind of message.
func TestEveryKindOfMessageTakesItsTurn(t *testing.T) {
	var inside sync.Map
	target := start(t, func(w http.ResponseWriter, r *http.Request) {
		session := r.Header.Get("Mcp-Session-Id")
		if _, taken := inside.LoadOrStore(session, true); taken {
			t.Error("two requests of a session reached the server at once")
		}
		time.Sleep(200 * time.Microsecond)
		inside.Delete(session)
		w.WriteHeader(http.StatusAccepted)
	})
	r := newRig(t, proxy.Config{Target: target.URL, Serialize: true, MaxWait: never}, func(p *proxy.Proxy) { p.SetMoment(never) })
	messages := []string{callOf(1), notification, answer, `{"jsonrpc":"2.0","id":2,"method":"ping"}`, "[" + callOf(3) + "," + answer + "]", "not JSON"}
	var wg sync.WaitGroup
	for worker := range uint64(16) {
		wg.Add(1)
		go func() {
			defer wg.Done()
			random := rand.New(rand.NewPCG(worker, 0))
			for range 40 {
				request := r.request(context.Background(), messages[random.IntN(len(messages))])
				request.Header.Set("Mcp-Session-Id", fmt.Sprint("session-", random.IntN(3)))
				do(request)
			}
		}()
	}
	wg.Wait()
	r.server.Stop()
	r.wantNoOverlap()
	if n := r.Sessions(); n > 0 {
		t.Errorf("%d entries are left", n)
	}
}

// blocker is a server that holds call 1 until it is told to finish, and lists what reaches it.
type blocker struct {
	*rig
	arrived chan string
	events  chan string // for call 1; closing it ends the call
}

func newBlocker(t *testing.T, maxWait time.Duration, tune func(*proxy.Proxy)) *blocker {
	b := &blocker{arrived: make(chan string, 16), events: make(chan string)}
	target := start(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.arrived <- string(body)
		switch string(body) {
		case callOf(1):
			for {
				select {
				case message, open := <-b.events:
					if !open {
						stream(w, event(resultOf(1)))
						return
					}
					stream(w, event(message))
				case <-r.Context().Done():
					return
				}
			}
		case callOf(2):
			stream(w, event(resultOf(2)))
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	b.rig = newRig(t, proxy.Config{Target: target.URL, Serialize: true, MaxWait: maxWait}, func(p *proxy.Proxy) {
		p.SetSilence(never)
		p.SetMoment(time.Millisecond)
		if tune != nil {
			tune(p)
		}
	})
	return b
}

// hold starts call 1, and returns once the server has it.
func (b *blocker) hold() (done <-chan received, leave func()) {
	done, leave = b.open(callOf(1))
	b.wantArrivals(callOf(1))
	return done, leave
}

// queue starts call 2, and returns once it waits.
func (b *blocker) queue() (done <-chan received, leave func()) {
	done, leave = b.open(callOf(2))
	testenv.Await(b.t, "the request to queue", func() bool { return b.Waiting() == 1 })
	return done, leave
}

func (b *blocker) wantArrivals(messages ...string) {
	b.t.Helper()
	for _, want := range messages {
		if got := <-b.arrived; got != want {
			b.t.Fatalf("the server got %s, want %s", got, want)
		}
	}
	if len(b.arrived) > 0 {
		b.t.Fatalf("the server also got %s", <-b.arrived)
	}
}

func TestUrgentMessagesPassASlowCall(t *testing.T) {
	b := newBlocker(t, never, nil)
	first, _ := b.hold()
	second, _ := b.queue()
	for _, message := range []string{notification, answer, `{"jsonrpc":"2.0","id":9,"method":"ping"}`, ""} {
		b.post(message)
		b.wantArrivals(message)
	}
	other := b.request(context.Background(), callOf(2))
	other.Header.Set("Mcp-Session-Id", "session-2")
	do(other)
	b.wantArrivals(callOf(2))
	close(b.events)
	<-first
	<-second
	b.wantCalls("ok", "ok", "ok")
}

func TestCallThatWaitsForTheClientGivesWayAndComesBack(t *testing.T) {
	b := newBlocker(t, never, nil)
	first, _ := b.hold()
	b.events <- question
	b.post(callOf(2))
	b.post(answer)
	b.wantArrivals(callOf(2), answer)
	second, _ := b.queue()
	b.post(notification)
	b.wantArrivals(notification)
	close(b.events)
	<-first
	<-second
	b.wantCalls("ok", "ok", "ok")
}

func TestCancelledCallFreesItsPlace(t *testing.T) {
	b := newBlocker(t, never, nil)
	_, leave := b.hold()
	second, _ := b.queue()
	b.post(cancellationOf(1, "stop"))
	<-second
	leave()
	b.wantCalls("client-left", "ok")
}

// Otherwise the cancellation would overtake its call, and the tool would run after all.
func TestCancelledWaitingCallIsNeverSent(t *testing.T) {
	b := newBlocker(t, never, nil)
	first, _ := b.hold()
	second, _ := b.queue()
	b.post(cancellationOf(2, "stop"))
	if got := <-second; !strings.Contains(got.body, `"id":2,"error"`) {
		t.Errorf("%+v", got)
	}
	close(b.events)
	<-first
	b.wantArrivals(cancellationOf(2, "stop"))
	b.wantCalls("ok", "client-left")
}

func TestClientThatLeavesFreesItsPlace(t *testing.T) {
	b := newBlocker(t, never, nil)
	_, leaveFirst := b.hold()
	_, leaveSecond := b.queue()
	leaveSecond()
	testenv.Await(t, "the queue to empty", func() bool { return b.Waiting() == 0 })
	third, _ := b.queue()
	leaveFirst()
	<-third
	b.wantArrivals(callOf(2))
	testenv.Await(t, "the session to be forgotten", func() bool { return b.Sessions() == 0 })
	b.wantCalls("client-left", "client-left", "ok")
	b.wantNoOverlap()
}

func TestWaitIsBounded(t *testing.T) {
	for name, limits := range map[string]struct{ maxWait, hold time.Duration }{
		"by the running call's hold": {never, time.Millisecond},
		"by the longest wait":        {time.Millisecond, never},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBlocker(t, limits.maxWait, func(p *proxy.Proxy) { p.SetHold(limits.hold) })
			first, _ := b.hold()
			b.post(callOf(2))
			close(b.events)
			<-first
			b.wantCalls("ok", "ok")
		})
	}
}
