package facts

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// Life is a session whose client kept it in use.
type Life struct {
	// Birth is its first request, and LastUse the last that was accepted.
	Birth, LastUse int32
	// Refusal is the first of the refusals that it never recovered from, or None.
	Refusal int32
	// The session ended at an age between Reached and Missed. Without a refusal, it reached the first.
	Reached, Missed time.Duration
	// Displaced says that it ended just as the probe began another session, as it would where their number is limited.
	Displaced bool
	// Listened says that it held a GET stream, and Pings counts the server's pings there.
	Listened bool
	Pings    int
}

// Ended reports whether the session was refused for good.
func (l *Life) Ended() bool { return l.Refusal != index.None }

func (f *Facts) life(list []int32) Life {
	l := Life{Birth: index.None, LastUse: index.None, Refusal: index.None}
	session := f.Request(list[0]).Session
	if session == 0 {
		return l
	}
	l.Birth = f.Sessions()[session][0]
	birth := f.Request(l.Birth)
	for i, r := range f.Each(list) {
		switch {
		case r.Stream != nil:
			l.Listened, l.Pings = l.Listened || Opened(r), l.Pings+r.Stream.Pings
		case Accepted(r):
			l.LastUse, l.Refusal, l.Reached = i, index.None, r.Start.Sub(birth.End)
		case f.Refused(i) && !l.Ended():
			l.Refusal, l.Missed = i, r.End.Sub(birth.Start)
		}
	}
	if l.Ended() && l.LastUse != index.None {
		from, to := f.Request(l.LastUse).Start, f.Request(l.Refusal).End
		for _, r := range f.Scripted() {
			l.Displaced = l.Displaced || r.Method == "initialize" && r.End >= from && r.Start <= to
		}
	}
	return l
}

// FailedPast returns the failed requests with which a probe's sessions came to their end, at an age or later.
func (f *Facts) FailedPast(age time.Duration) (failed []int32) {
	for session, list := range f.Sessions() {
		birth := f.Request(list[0])
		if session == 0 || !index.Has(birth, index.Scripted) {
			continue
		}
		var last []int32 // from the last accepted request onwards
		refused := false
		for i, r := range f.Each(list) {
			if Accepted(r) && r.Verb != diag.GET {
				last, refused = nil, false
			}
			refused = refused || f.Refused(i) && !index.Has(r, index.Control)
			if f.Suffered(i) && r.End.Sub(birth.Start) >= age {
				last = append(last, i)
			}
		}
		if refused {
			failed = append(failed, last...)
		}
	}
	return failed
}
