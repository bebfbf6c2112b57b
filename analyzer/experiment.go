package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

// experiments says what a probe sends under each name that a report's table may show.
var experiments = map[diag.Step]string{
	diag.Setup:      "These requests open and close the sessions that the other experiments use.",
	diag.Sequential: "The probe sends one request at a time, over a connection that it keeps open.",
	diag.Fresh:      "The probe sends one request at a time, each over a new connection.",
	diag.Parallel:   "The probe sends several requests at once on one session.",
	diag.Hurried:    "The probe sends a request straight after the handshake, with no pause.",
	diag.Load:       "All the clients of a load run share one session.",
	diag.Clients:    "Each client of a load run has a session of its own.",
	diag.Gate:       "The probe makes the calls that --calls asked for, one at a time.",

	diag.CrossOrigin: "The probe sends initialize with an Origin header, as a web page does.",
	diag.Preflight:   "The probe asks, as a browser does, whether it may send the session header.",

	diag.Scenario:            "These steps of the scenario need nothing from earlier steps.",
	diag.Readback:            "These steps of the scenario need what earlier steps left. One client runs alone.",
	diag.InterleavedReadback: "These steps need what earlier steps left. Several clients take turns.",
	diag.OverlappingReadback: "These steps need what earlier steps left. Several clients run at once.",
	diag.Recheck:             "The probe repeats a failed step of the scenario after a pause.",

	diag.InTurn:  "The probe uses several sessions or handles over one connection.",
	diag.Swapped: "The probe uses each session or handle over the connections of the others.",
	diag.Paused:  "The probe uses new sessions or handles at once, and again after a pause.",

	diag.GetStream: "The probe opens a GET stream, closes it, and uses the session throughout.",
	diag.Slow:      "The probe calls the slow tool, while another client sends a request.",
	diag.Held:      "The probe keeps a session in use for as long as --hold says.",
	diag.Parting:   "The probe deletes a session that may have ended already.",
}

// describeExperiments also serves the saved reports that hold only the names.
func (r *Report) describeExperiments() {
	for i := range r.Experiments {
		e := &r.Experiments[i]
		if e.About == "" {
			e.About = experiments[diag.ParseStep([]byte(e.Name))]
		}
	}
}
