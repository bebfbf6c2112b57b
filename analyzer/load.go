package analyzer

import (
	"math"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
)

// Level is one concurrency of a load run.
type Level struct {
	Concurrency int     `json:"concurrency"`
	Throughput  float64 `json:"requests_per_second"` // that succeeded
	Overall     Stats   `json:"overall"`
	// Calls leaves out the requests that open and close sessions, which often succeed while
	// every call fails. Handshakes holds those, if there were any. A saved report may lack both.
	Calls      *Stats  `json:"calls,omitempty"`
	Handshakes *Stats  `json:"handshakes,omitempty"`
	Methods    []Stats `json:"methods"`
}

func levels(f *facts.Facts) []Level {
	var list []Level
	for _, measured := range f.Levels {
		var overall, calls, handshakes group
		methods := groups{}
		for i, r := range f.Each(measured.Requests) {
			part := &calls
			if opensOrCloses(r) {
				part = &handshakes
			}
			part.add(f, i, r)
			overall.add(f, i, r)
			methods.named(r.Label()).add(f, i, r)
		}
		callStats, handshakeStats := calls.stats("calls"), handshakes.stats("handshakes")
		level := Level{
			Concurrency: measured.Concurrency, Throughput: math.Round(measured.Throughput*10) / 10,
			Overall: overall.stats("all"), Calls: &callStats, Methods: methods.stats(),
		}
		if handshakes.total > 0 {
			level.Handshakes = &handshakeStats
		}
		list = append(list, level)
	}
	return list
}

func opensOrCloses(r *diag.Request) bool {
	return r.Method == "initialize" || facts.InHandshake(r) || r.Verb == diag.DELETE
}
