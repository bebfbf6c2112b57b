package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// This file words the lanes of a witness, for the text and for the page alike.

// laneName counts A, B, ... Z, AA, AB.
func laneName(i int) string {
	if i >= 26 {
		return laneName(i/26-1) + laneName(i%26)
	}
	return string(rune('A' + i))
}

// actors words the lanes that are no request.
var actors = map[string]string{"(connection)": "a client of the store", "(replication)": "the copy from the primary"}

func laneTitle(lane *analyzer.Lane) string {
	return cmp.Or(actors[lane.Method], lane.Method) + labelled(" ", lane.Tool) + labelled(" #", lane.RequestID)
}

// laneResult words how a request ended, as in "400 error -32000".
func laneResult(lane *analyzer.Lane) string {
	result := cmp.Or(streamEnd(lane), lane.Outcome)
	if lane.Status != 0 {
		result = strconv.Itoa(lane.Status) + labelled(" ", result)
	}
	if lane.Code != 0 {
		result += " " + strconv.Itoa(lane.Code)
	}
	return strings.TrimSpace(result)
}

// The ways in which a GET stream ends before its client is done with it.
const (
	streamCut    = "then cut"
	streamClosed = "then closed"
)

// streamEnd says how a GET stream that opened well was ended, unless its client ended it.
func streamEnd(lane *analyzer.Lane) string {
	if lane.Method != diag.GET.String() || lane.Outcome != diag.OK.String() || lane.Stream == nil {
		return ""
	}
	return map[diag.Ending]string{diag.Broken: streamCut, diag.Closed: streamClosed}[lane.Stream.Ending]
}

// onlyInStoreLog reports whether a lane holds commands from the store's log, and is no request.
func onlyInStoreLog(lane *analyzer.Lane) bool {
	return strings.HasPrefix(lane.Method, "(") && lane.Status == 0 && len(lane.Calls) > 0 && lane.Calls[0].Node != ""
}

// lanePlace words where a lane ran: on an instance, or on a node of the store if only the store's log shows it.
func lanePlace(lane *analyzer.Lane) string {
	if onlyInStoreLog(lane) {
		return "the store's " + lane.Calls[0].Node
	}
	return labelled("instance ", lane.Instance)
}

// sessionOf returns the first session that any of the lanes belongs to.
func sessionOf(lanes []analyzer.Lane) string {
	for _, lane := range lanes {
		if lane.Session != "" {
			return lane.Session
		}
	}
	return ""
}

// sessionNamer returns a function that names a lane's session, if the lanes belong to more than one.
func sessionNamer(lanes []analyzer.Lane) func(*analyzer.Lane) string {
	first := sessionOf(lanes)
	several := slices.ContainsFunc(lanes, func(l analyzer.Lane) bool { return l.Session != "" && l.Session != first })
	return func(lane *analyzer.Lane) string {
		if !several {
			return ""
		}
		return labelled("session ", lane.Session)
	}
}

// callValue words a call's size and flags as the header does.
func callValue(c *analyzer.Call) string {
	text := ""
	if c.Size >= 0 {
		text = strconv.Itoa(c.Size) + "B"
	}
	if len(c.Flags) > 0 {
		text += "[" + strings.Join(c.Flags, ",") + "]"
	}
	return text
}

var endings = map[diag.Ending]string{
	diag.Left: "then the client stopped waiting", diag.Closed: "then the server ended the response", diag.Broken: "then the connection broke",
}

// streamEvents returns what arrived on a request's stream and when, in the form of calls.
func streamEvents(lane *analyzer.Lane) []analyzer.Call {
	s := lane.Stream
	if s == nil {
		return nil
	}
	var events []analyzer.Call
	if s.Progress > 0 {
		note := Count(s.Progress, "event") + " arrived"
		if s.LastProgress > s.FirstProgress {
			note += " within " + Duration(s.LastProgress-s.FirstProgress)
		}
		events = append(events, analyzer.Call{Op: "progress", Size: -1, Note: note, Start: lane.Start + s.FirstProgress, End: lane.Start + s.LastProgress})
	}
	// A GET stream is quiet by nature until its client closes it, and a reply ends with a moment of silence.
	usual := lane.Method == diag.GET.String() && s.Ending == diag.Left || s.Ending == diag.Closed && s.Silence <= s.Lasted/10
	if s.Silence > 0 && !usual {
		note := "nothing arrived for " + Duration(s.Silence) + labelled(", and ", endings[s.Ending])
		events = append(events, analyzer.Call{Op: "silence", Size: -1, Note: note, Start: lane.Start + s.Lasted - s.Silence, End: lane.Start + s.Lasted})
	}
	return events
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + value
}
