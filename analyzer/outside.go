package analyzer

import (
	"fmt"
	"math"
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

// contrast sets requests that ran alone in their session against those that overlapped another.
type contrast struct {
	parallel          map[int32]bool
	alone, together   Rate // lost responses, among the methods that lost any
	misroutedTogether bool
	answered          int
	worst, best       MethodRate // among requests that ran alone
}

// raceOnly reports whether losses keep to parallel requests beyond chance.
func (c *contrast) raceOnly() bool {
	share := float64(c.together.Total) / float64(max(c.together.Total+c.alone.Total, 1))
	return c.alone.Count == 0 && math.Pow(share, float64(c.together.Count)) < 0.01
}

func (p *pass) newContrast() *contrast {
	c := &contrast{parallel: map[int32]bool{}}
	for _, list := range p.requestsBySession() {
		reach := none
		for _, i := range list {
			r := p.requests[i]
			if r.Verb > diag.POST || r.Is(diag.Transcript) {
				continue
			}
			if last := p.request(reach); last != nil && r.Start < last.End-p.clockSlack(last, r) && r.Step == 0 {
				c.parallel[i], c.parallel[reach] = true, true
			}
			if r.Step == diag.Parallel || r.Concurrency > 1 {
				c.parallel[i] = true
			}
			if reach == none || r.End > p.requests[reach].End {
				reach = i
			}
		}
	}
	losing, lost, totals := map[string]bool{}, map[string]int{}, map[string]int{}
	for _, r := range p.all() {
		if r.Lost() {
			losing[r.Method] = true
		}
	}
	for i, r := range p.all() {
		if r.Outcome != diag.OK && !r.Lost() || r.Is(diag.Transcript) || r.Step.Control() || p.isHarmless(i) {
			continue
		}
		side := &c.together
		if !c.parallel[i] {
			if side = &c.alone; r.ID != "" && r.Method != "initialize" {
				lost[r.Method] += one(r.Lost())
				totals[r.Method]++
			}
		}
		c.answered += one(!r.Lost() && r.ID != "" && r.Method != "initialize")
		c.misroutedTogether = c.misroutedTogether || c.parallel[i] && r.Outcome == diag.Misrouted
		if losing[r.Method] {
			side.Count += one(r.Lost())
			side.Total++
		}
	}
	if list := rates(lost, totals); len(list) > 0 {
		c.worst, c.best = list[0], list[len(list)-1]
	}
	return c
}

// inferFromOutside names causes for requests whose store calls were not
// recorded with times: from their headers, and from which requests fail.
func (p *pass) inferFromOutside() {
	var c *contrast
	for i, r := range p.notable() {
		if p.hasCalls[i] || r.Step.Control() || p.isHarmless(i) {
			continue
		}
		s := readHeader(p.lines[i])
		if s.kind == "" && !r.Lost() {
			continue
		}
		if c == nil {
			c = p.newContrast()
		}
		switch parallel := c.parallel[i]; {
		case s.kind == FailedRead:
			p.addFailedRead(call{s.reload, i})
		case parallel && s.kind != FailedWrite && c.raceOnly():
			p.addRace(c, i, s)
		case parallel && s.kind != FailedWrite && r.Step != 0 && c.alone.Count > 0:
			// The fault that also strikes lone requests comes first, and may be the only one.
			if c.misroutedTogether && NewRate(c.together.Count, c.together.Total).Low > 2*NewRate(c.alone.Count, c.alone.Total).High {
				p.addRace(c, i, s)
			}
		case s.kind != "":
			p.addSign(i, s, r.Step != 0 && !parallel)
		case r.Step != 0 && parallel:
			p.addRace(c, i, s)
		case r.Step != 0 && r.Session != 0 && c.answered > 0 && p.lines[i] == nil:
			p.addLoneLoss(c, i)
		}
	}
}

// addSign reports what a header shows. A probe owns its sessions, so when its
// request ran alone, no other request can have written in between.
func (p *pass) addSign(i int32, s sign, alone bool) {
	r := p.requests[i]
	h := hit{kind: s.kind, actor: i, write: s.write, suspected: true, warning: r.Outcome == diag.OK, clarity: 1}
	proof := "A header shows one request only: a lagging replica, another request's save and a refused write all print this line."
	switch {
	case s.kind == FailedWrite:
		if h.suspected = !alone; s.reload != nil {
			h.alternatives = []Kind{StaleRead, ConcurrentOverwrite}
		}
	case s.reload.Is(diag.Shadow):
		h.kind, h.warning, h.alternatives = StaleRead, true, []Kind{ConcurrentOverwrite}
		proof = "The buffer served the handler its own write, but the store behind it returned something else."
	case alone:
		// Only an emitter that sets flags would also have shown a refusal.
		h.kind, h.suspected, h.alternatives = StaleRead, !s.reload.Is(diag.Stale), []Kind{FailedWrite}
		proof = "The probe had no other request open on the session, so nobody else wrote in between."
		if !h.suspected {
			proof += " The store acknowledged the write."
		}
	case s.kind == StaleRead:
		h.alternatives = []Kind{ConcurrentOverwrite, FailedWrite}
	case r.Outcome == diag.OK:
		return // a handler that polls for another request's write looks like this
	default:
		h.warning, h.alternatives = r.Status == http.StatusOK && !r.Failed(), []Kind{StaleRead}
	}
	h.tell = func() story { return s.story(i, proof) }
	p.add(h)
}

func (p *pass) addRace(c *contrast, i int32, s sign) {
	r := p.requests[i]
	if !r.Lost() {
		return
	}
	proven := r.Step != 0 && c.raceOnly() && (c.misroutedTogether || s.kind != "")
	p.add(hit{kind: ConcurrentOverwrite, actor: i, write: s.write, suspected: !proven, warning: c.alone.Count > 0, alternatives: []Kind{StaleRead}, tell: func() story {
		told := story{exhibits: []exhibit{showRequest(i, "ran alongside another request of its session")}}
		if s.kind != "" {
			told = s.story(i, "")
		}
		told.message = fmt.Sprintf("%d of %d parallel requests lost their response, and %d of %d that ran alone", c.together.Count, c.together.Total, c.alone.Count, c.alone.Total)
		told.proof = "The same requests succeed one at a time, and fail only when they overlap on one session."
		if c.alone.Count > 0 {
			told.proof = "Requests fail far more often when they overlap on one session, so there may be a race as well."
		}
		return told
	}})
}

func (p *pass) addLoneLoss(c *contrast, i int32) {
	p.add(hit{kind: StaleRead, actor: i, suspected: true, alternatives: []Kind{FailedWrite}, tell: func() story {
		told := story{
			message:  fmt.Sprintf("%d of %d requests lost their response while alone on their session", c.alone.Count, c.alone.Total),
			proof:    "No other request was open, so it is no race. From outside, a reply that was saved and reloaded stale looks the same as one whose save was refused.",
			exhibits: []exhibit{showRequest(i, "ran alone")},
		}
		if c.worst.Method != c.best.Method {
			told.message = fmt.Sprintf("one at a time, %s lost %d of %d responses and %s %d of %d",
				c.worst.Method, c.worst.Count, c.worst.Total, c.best.Method, c.best.Count, c.best.Total)
		}
		return told
	}})
}
