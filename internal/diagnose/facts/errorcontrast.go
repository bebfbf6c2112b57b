package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// ErrorContrast says which calls of a scripted run got an error, whatever its wording.
type ErrorContrast struct {
	// Errors holds the requests of sessions that got an error which neither its words nor the store's calls explain.
	Errors []int32
	// Home, Away and Together count the calls of the methods that got any: those on their
	// session's own connection, those on a new one, and those that overlapped others.
	Home, Away, Together stats.Tally
	// HomeSessions counts the sessions that made the calls of Home, and Handshakes the failures of initialize.
	HomeSessions int
	Handshakes   stats.Tally
	// Recovered is a call that worked after the first error of its method, or None.
	Recovered int32
	// Unknown is the last request with a session id that the server never issued, or None.
	Unknown int32
}

// ErrorContrasts returns the contrast of each scripted run that has such errors.
func (f *Facts) ErrorContrasts() []ErrorContrast {
	var all []ErrorContrast
	for run := range f.scriptedRuns() {
		c := f.contrastErrors(run)
		if len(c.Errors) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func (f *Facts) contrastErrors(run []int32) ErrorContrast {
	c := ErrorContrast{Recovered: index.None, Unknown: index.None}
	firstError := map[string]diag.Time{} // by method
	for i, r := range f.Each(run) {
		first, failedBefore := firstError[r.Method]
		switch {
		case index.Has(r, index.NeverIssued):
			c.Unknown = i
		case index.Has(r, index.Control):
		case r.Method == "initialize":
			c.Handshakes.Add(r.Failed() && r.Status/100 != 3)
		case f.isUnexplainedError(i):
			c.Errors = append(c.Errors, i)
			if !failedBefore {
				firstError[r.Method] = r.End
			}
		case failedBefore && r.Start > first && r.Session != 0 && r.ID != "" && !Failed(r) && c.Recovered == index.None:
			c.Recovered = i
		}
	}
	sessions := map[diag.ID]bool{}
	for _, r := range f.Each(run) {
		_, fails := firstError[r.Method]
		switch {
		case !fails || r.Session == 0 || r.Outcome == 0 || r.Lost() || r.Busy():
		case index.Has(r, index.HomeConnection):
			c.Home.Add(Failed(r))
			sessions[r.Session] = true
		case index.Has(r, index.NewConnection):
			c.Away.Add(Failed(r))
		case index.Has(r, index.Together) && !index.Has(r, index.Repeated):
			c.Together.Add(Failed(r))
		}
	}
	c.HomeSessions = len(sessions)
	return c
}

func (f *Facts) isUnexplainedError(i int32) bool {
	r := f.Request(i)
	wordless := r.Reason == 0 || r.Reason == diag.Internal || r.Reason == diag.ToolError || r.Reason == diag.NotJSON
	return r.Session != 0 && r.Verb == diag.POST && f.IsError(i) && wordless && !r.Busy() && !f.troubled[i]
}
