package store

import (
	"fmt"
	"iter"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// This file holds the parts of a witness that no recorded call stands for.

// arrival returns the moment at which a write reached the replica that had served a read without it.
// It returns no call if the store's logs do not show that moment.
func arrival(write, read index.Call) index.Call {
	at := write.Start.Add(write.Lag.Duration())
	if !read.Is(diag.FromReplica) || write.Lag == 0 || at < read.Start {
		return index.Call{Actor: index.None}
	}
	at = max(at, read.End) // the replica's own log has the read first
	op := diag.Op{Kind: write.Kind, Key: write.Key, Size: write.Size, Instance: write.Instance, Start: at, End: at, Flags: diag.Connection | diag.FromReplica}
	return index.Call{Op: &op, Actor: index.None}
}

// showsArrival scores a witness by whether it can show the write reaching the replica.
func showsArrival(write, read index.Call) bool { return arrival(write, read).Op != nil }

// withArrival adds to a stale read's story when the write reached the replica.
func withArrival(story verdict.Story, write, read index.Call) verdict.Story {
	arrived := arrival(write, read)
	switch {
	case arrived.Op != nil:
		story.Exhibits = append(story.Exhibits, verdict.Show(arrived, verdict.Missed, "arrived only now"))
		story.Detail += fmt.Sprintf(" The write took about %s to reach the replica.", roughly(arrived.Start.Sub(write.Start)))
	case read.Is(diag.FromReplica):
		story.Detail += " The logs do not show when the write reached the replica."
	}
	return story
}

// roughly rounds a duration to what a reader can use.
func roughly(d time.Duration) time.Duration {
	switch d = d.Abs(); {
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	case d >= time.Millisecond:
		return d.Round(100 * time.Microsecond)
	}
	return d.Round(time.Microsecond)
}

// unloggedWrite stands for a write that the store refused. The store's log leaves such a write
// out, so it spans all the time in which it can have come: the request that should have saved.
func unloggedWrite(f *facts.Facts, w watched) verdict.Exhibit {
	saver := w.Request
	if f.Refused(saver) && w.Writes.Missing {
		saver = f.Sessions()[f.Request(saver).Session][0]
	}
	r := f.Request(saver)
	op := diag.Op{Kind: diag.Write, Size: diag.NoSize, Start: r.Start, End: r.End, Flags: diag.Failed | diag.Connection}
	return verdict.Show(index.Call{Op: &op, Actor: saver}, verdict.Guilty, "was refused at some moment in this time")
}

// alongside iterates over the other calls of a request's session that were open at the same time.
func alongside(f *facts.Facts, request int32) iter.Seq2[int32, *diag.Request] {
	r := f.Request(request)
	return func(yield func(int32, *diag.Request) bool) {
		for i, other := range f.Each(f.Sessions()[r.Session]) {
			overlaps := other.Start < r.End && r.Start < other.End && other.Verb <= diag.POST && !other.Is(diag.Transcript)
			if i != request && r.Session != 0 && overlaps && !yield(i, other) {
				return
			}
		}
	}
}

// overlapping shows a request that failed among others of its session, with those that best show the race.
// A request that got another's response comes first, and then one that lost its own.
func overlapping(f *facts.Facts, request int32) []verdict.Exhibit {
	const most = 2
	exhibits := []verdict.Exhibit{verdict.ShowRequest(request, overlapNote(f.Request(request)))}
	for _, outcome := range []diag.Outcome{diag.Misrouted, diag.Dropped, diag.OK, diag.Error} {
		for i, other := range alongside(f, request) {
			if other.Outcome == outcome && len(exhibits) <= most {
				exhibits = append(exhibits, verdict.ShowRequest(i, overlapNote(other)))
			}
		}
	}
	return exhibits
}

// answeredAlone shows a request of a method that went well, on the same session as one that did not.
func answeredAlone(f *facts.Facts, session diag.ID, method string) verdict.Exhibit {
	for i, r := range f.Each(f.Sessions()[session]) {
		if r.Method == method && r.Outcome == diag.OK && !f.Overlapped(i) {
			return verdict.ShowRequest(i, "ran alone too, and got its response")
		}
	}
	return verdict.ShowRequest(index.None, "")
}

func overlapNote(r *diag.Request) string {
	switch r.Outcome {
	case diag.Misrouted:
		return "got another request's response"
	case diag.Dropped:
		return "got no response"
	case diag.Error:
		return "got an error"
	case diag.OK:
		return "ran at the same time, on the same session"
	default:
		return ""
	}
}

// inOrder reports whether each call ended before the next began. A picture of such calls is the easiest to read.
func inOrder(calls ...index.Call) bool {
	for i, c := range calls {
		if c.Op == nil || i > 0 && c.Start < calls[i-1].End {
			return false
		}
	}
	return true
}

// differInSize reports whether a reader can tell two values apart by their sizes.
func differInSize(a, b index.Call) bool { return a.Op != nil && b.Op != nil && a.Size != b.Size }

// anothers words another request's write, so that it cannot be taken for a repeat of one's own.
func anothers(write, own index.Call) string {
	if write.Size == own.Size && write.Value != own.Value {
		return "another request's different " + sized(write)
	}
	return "another request's " + sized(write)
}

// sized words a call as "write of 479B", or as "write" if its size is unknown.
func sized(c index.Call) string {
	if c.Size < 0 {
		return c.Kind.String()
	}
	return fmt.Sprintf("%s of %dB", c.Kind, c.Size)
}
