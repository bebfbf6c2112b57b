package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
)

const (
	// maxSilences is how many requests in a row may go unanswered before the run stops.
	maxSilences = 3
	// maxInterim is how often a call is sent again because its result asks for that.
	// Each wait is longer by interimWait than the one before.
	maxInterim, interimWait = 10, 50 * time.Millisecond
)

var (
	errCredentials = errors.New("the server asks for credentials; pass them with --header")
	errRateLimited = errors.New("the server keeps answering 429 Too Many Requests")
)

// request is a message, with how to send and record it.
type request struct {
	session *session
	message mcpclient.Message
	step    diag.Step
	// The rest is optional.
	via   *http.Transport // in place of the session's own connection
	trace trace.TraceID   // shared by the requests that concern one thing
	level int             // of a load run
	play  *play           // the run of a scenario that the request belongs to
	place int             // its step in the scenario
}

// reply is how a request ended.
type reply struct {
	mcpclient.Reply
	request request
	// void marks an exchange that the end of the run cut short, or that says nothing about the server.
	void bool
	// saved is what a step of the scenario takes from the result, and mismatch why the result does not fit it.
	saved    scenario.Values
	mismatch error
}

func (r *reply) succeeded() bool { return !r.void && r.Outcome == diag.OK }

// send makes a request and records it.
func (l *lab) send(ctx context.Context, q request) reply {
	r := l.try(ctx, q)
	l.keep(ctx, &r)
	return r
}

// keep records a reply.
func (l *lab) keep(ctx context.Context, r *reply) {
	if r.void {
		return
	}
	q := r.request
	if r.Failed() && !r.Step.Control() {
		l.failures.Add(1)
		l.Watcher.Failed(ctx, r.Request, cmp.Or(q.session.ID, r.Issued()))
	}
	if q.play != nil && r.Unsatisfied() {
		l.notice("the scenario's step at line %d failed: %v", l.Scenario.Steps[q.place].Line, cmp.Or(r.mismatch, errors.New("the server answered with an error")))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, Record{
		Request: r.Request, Calls: r.Calls, era: l.era, experiment: l.experiment, ownConnection: q.via == nil, place: q.place,
	})
}

// try makes a request without recording it, and follows its interim results.
func (l *lab) try(ctx context.Context, q request) reply {
	m, mayBeInterim := q.message, q.message.MayBeInterim(q.session.Session)
	r := l.exchange(ctx, q, m)
	start := r.Start
	for round := 0; mayBeInterim && r.succeeded(); round++ {
		result := r.Result()
		if !result.Interim() {
			break
		}
		if len(result.InputRequests) > 0 || result.RequestState == nil || round == maxInterim {
			r.Outcome, r.Reason = 0, diag.InputRequired
			l.notice("%s asks for input that the probe cannot give, so its outcome is unknown", strings.TrimSpace(r.Method+" "+r.Tool))
			break
		}
		mcpclient.Pause(ctx, time.Duration(round)*interimWait)
		r = l.exchange(ctx, q, m.With("requestState", *result.RequestState))
	}
	r.Start = start
	if q.play != nil && r.succeeded() {
		l.check(&r)
	}
	return r
}

// exchange sends one message for a request. It stops the run when there is no point in going on.
func (l *lab) exchange(ctx context.Context, q request, m mcpclient.Message) reply {
	m.Capture = m.Capture || m.MayBeInterim(q.session.Session)
	call := mcpclient.Call{Message: m, Session: q.session.Session, Transport: cmp.Or(q.via, q.session.connection), Trace: q.trace}
	r := reply{Reply: l.client.Do(ctx, call), request: q}
	r.Step, r.Concurrency, r.void = q.step, uint16(q.level), r.Err != nil && ctx.Err() != nil
	if r.Issued() != "" && r.Issued() != q.session.ID {
		l.Watcher.Session(r.Issued())
	}
	switch {
	case r.void:
	case r.Status == http.StatusTooManyRequests:
		l.stop(errRateLimited)
		r.void = true
	case r.wantsCredentials() && !l.detecting:
		l.stopForCredentials(&r)
	case !l.timedOut(&r) && r.Reason != diag.NoResponse:
		l.silences.Store(0)
	case l.silences.Add(1) >= maxSilences:
		l.stop(errors.New("the server has stopped answering"))
	}
	return r
}

// timedOut reports whether the probe waited in vain for the end of a reply's event.
func (r *runner) timedOut(waited *reply) bool {
	return waited.Reason == diag.UnfinishedEvent && waited.End.Sub(waited.Start) >= r.Timeout*9/10
}

// wantsCredentials leaves out the 401 with which some servers refuse a session,
// and the 403 of a gateway that dislikes one request.
func (r *reply) wantsCredentials() bool {
	if r.Outcome != diag.Error || r.Step.Control() || r.Verb != diag.POST {
		return false
	}
	challenges := r.Header.Get("WWW-Authenticate") != ""
	switch r.Status {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired:
		return challenges || r.Reason == 0
	case http.StatusForbidden:
		return challenges || r.Reason == 0 && r.Method == mcpclient.Initialize.Method
	}
	return false
}

// stopForCredentials ends the run. The challenge is no failure, unless it is a
// page, which strict clients reject before they read its header.
func (r *runner) stopForCredentials(challenge *reply) {
	r.stop(fmt.Errorf("HTTP %d: %w", challenge.Status, errCredentials))
	isPage := challenge.Status == http.StatusUnauthorized && challenge.Content == diag.HTML && challenge.BodySize > 0
	challenge.void = !isPage
}
