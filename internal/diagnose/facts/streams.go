package facts

import (
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Streams is what the requests that were kept open show. Each list is in order of time.
type Streams struct {
	Trials    []GetTrial
	SlowCalls []SlowCall
	// Held holds the GET streams that were open for as long as the server let them.
	Held []int32
	// Lives holds the sessions that were kept in use.
	Lives []Life
}

// GetTrial is a session that opened a GET stream, closed it and opened it again.
// A request that was not made is None.
type GetTrial struct {
	First int32
	// During is the session's request while the stream was open, and After its last one once it was closed.
	During, After int32
	// Bystander is a request, after those, of an older session that had no stream.
	Bystander int32
	// Again is the last attempt to open the stream anew.
	Again int32
}

// SlowCall is a call that took long, and the request that another client made during it.
type SlowCall struct {
	Call, Neighbour int32 // the latter may be None
	// SameID says that both had one JSON-RPC id.
	SameID bool
}

// Opened reports whether a request was answered with an event stream.
func Opened(r *diag.Request) bool { return r.Status == http.StatusOK && r.Content == diag.EventStream }

// ShowsProgress reports whether a call ran for long enough, and reported enough progress, to tell if that is held back.
func ShowsProgress(r *diag.Request) bool {
	return r.Stream.Progress >= policy.ProgressEvents && r.Stream.Lasted >= policy.SlowCallTime
}

// traces groups the requests that have a trait by their trace.
func (f *Facts) traces(trait index.Trait) (lists [][]int32) {
	place := map[trace.TraceID]int{}
	for i, r := range f.Scripted() {
		if !index.Has(r, trait) {
			continue
		}
		n, seen := place[r.Trace]
		if !seen {
			n, place[r.Trace], lists = len(lists), len(lists), append(lists, nil)
		}
		lists[n] = append(lists[n], i)
	}
	return lists
}

func (f *Facts) followStreams() {
	s := &f.Streams
	for _, list := range f.traces(index.AroundStream) {
		trial := f.getTrial(list)
		if trial.First != index.None {
			s.Trials = append(s.Trials, trial)
		}
	}
	for _, list := range f.traces(index.AroundSlowCall) {
		call := f.slowCall(list)
		if call.Call != index.None {
			s.SlowCalls = append(s.SlowCalls, call)
		}
	}
	for _, list := range f.traces(index.KeptInUse) {
		for i, r := range f.Each(list) {
			if r.Stream != nil && Opened(r) {
				s.Held = append(s.Held, i)
			}
		}
		life := f.life(list)
		if life.LastUse != index.None {
			s.Lives = append(s.Lives, life)
		}
	}
	f.findStreamLacks()
}

func (f *Facts) getTrial(list []int32) GetTrial {
	t := GetTrial{index.None, index.None, index.None, index.None, index.None}
	for i, r := range f.Each(list) {
		switch {
		case r.Stream != nil && t.First == index.None:
			t.First = i
		case r.Stream != nil:
			t.Again = i
		case t.First == index.None:
		case r.Session != f.Request(t.First).Session:
			t.Bystander = i
		case t.During == index.None:
			t.During = i
		default:
			t.After = i
		}
	}
	return t
}

func (f *Facts) slowCall(list []int32) SlowCall {
	c := SlowCall{Call: index.None, Neighbour: index.None}
	for i, r := range f.Each(list) {
		if r.Stream != nil {
			c.Call = i
		} else {
			c.Neighbour = i
		}
	}
	c.SameID = c.Call != index.None && c.Neighbour != index.None && f.Request(c.Call).ID == f.Request(c.Neighbour).ID
	return c
}

// EndedWithSession reports whether the first request of a stream's session after the stream's end was refused.
func (f *Facts) EndedWithSession(stream *diag.Request) bool {
	if stream.Session == 0 {
		return false
	}
	for _, r := range f.Each(f.Sessions()[stream.Session]) {
		if r.Verb != diag.GET && r.Start >= stream.End {
			return r.Outcome == diag.SessionNotFound
		}
	}
	return false
}

func (f *Facts) findStreamLacks() {
	s := &f.Streams
	_, unprobed := f.lacks[Probe]
	lack := func(need Need, lacking bool, reason string) {
		_, known := f.lacks[need]
		if lacking && !known {
			f.lacks[need] = Lack{Reason: reason}
		}
	}
	anyCall := func(test func(SlowCall) bool) bool { return slices.ContainsFunc(s.SlowCalls, test) }

	lack(GetStream, unprobed, "only mcpdiag probe shows it")
	lack(GetStream, len(s.Trials) == 0, "the probe asked for no GET stream")
	lack(Progress, len(s.SlowCalls) == 0, "only mcpdiag probe --slow-tool shows it")
	lack(Progress, !anyCall(func(c SlowCall) bool { return ShowsProgress(f.Request(c.Call)) }),
		"it needs a --slow-tool that runs for a second or more, and reports progress three times")
	lack(SharedID, len(s.SlowCalls) == 0, "only mcpdiag probe --slow-tool shows replies that cross between clients")
	lack(SharedID, !anyCall(func(c SlowCall) bool { return c.SameID }),
		"replies that cross between clients show only with a --slow-tool that succeeds, and runs for a second or more")
	lack(LongStream, len(s.Held) == 0 && !anyCall(func(c SlowCall) bool { return f.Request(c.Call).Stream.Lasted >= policy.SlowCallTime }),
		"only mcpdiag probe shows it, with a --slow-tool that runs for long, or with --hold on a server that has a GET stream")
	// A server's own spans show its real sessions, however long they last.
	lack(LongSession, !unprobed && len(s.Lives) == 0, "a probe shows it only with --hold, on a server that has sessions")
}
