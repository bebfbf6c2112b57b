package analyzer_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// analyzeSeries asks for a few sessions in random order.
func analyzeSeries(random *rand.Rand, step diag.Step, knows func(turn, session int) bool) *analyzer.Report {
	const sessions, turns = 3, 144
	var h diag.History
	for turn := -sessions; turn < turns; turn++ {
		r := diag.Request{Method: "initialize", ID: "1", Verb: diag.POST, Status: 200, Outcome: diag.OK, Step: diag.Setup, Flags: diag.ClientView}
		session := -turn - 1
		if turn >= 0 {
			session, r.Method, r.Step = random.IntN(sessions), "ping", step
			if !knows(turn, session) {
				r.Status, r.Outcome = 404, diag.SessionNotFound
			}
		}
		r.Session, r.Trace[0] = diag.ID(session+1)<<32, byte(session+1)
		r.Start = epoch.Add(time.Duration(turn) * time.Millisecond)
		r.End = r.Start.Add(time.Microsecond)
		binary.BigEndian.PutUint64(r.Span[:], uint64(turn+sessions+1))
		h.AddRequest(r, nil)
	}
	return analyzer.Analyze(&h)
}

// confirmedBySeries returns the cause that the answers to a series confirm, if any.
func confirmedBySeries(random *rand.Rand, step diag.Step, knows func(turn, session int) bool) analyzer.Kind {
	diagnosis := analyzeSeries(random, step, knows).Diagnosis
	if diagnosis == nil || diagnosis.Confidence != analyzer.Confirmed {
		return ""
	}
	return diagnosis.Cause
}

func TestSeriesNeverConfirmTheWrongCause(t *testing.T) {
	const worlds = 500
	poolsConfirmed := 0
	for seed := range uint64(worlds) {
		random := rand.New(rand.NewPCG(seed, 0))
		routes, share, outage := 2+random.IntN(4), random.Float64(), random.IntN(200)
		// Each route reads a replica of its own, which learns of the sessions in their order.
		learns := make([][3]int, routes)
		for i := range learns {
			first, gap := random.IntN(300)-150, random.IntN(100)
			learns[i] = [3]int{first, first + gap, first + 2*gap}
		}
		stores := []func(turn, session int) bool{
			func(turn, session int) bool { return turn >= learns[turn%routes][session] },
			func(turn, _ int) bool { return turn > outage || random.Float64() < share },
			func(turn, _ int) bool { return turn%routes == 0 },
		}
		for i, store := range stores {
			if confirmedBySeries(random, diag.InTurn, store) == analyzer.NoSessionAffinity {
				t.Errorf("seed %d: store %d was taken for a pool", seed, i)
			}
		}
		inTurn := func(turn, session int) bool { return turn%routes == session%routes }
		// The balancer favours one instance, and at some time another.
		shifting := func(turn, session int) bool { return (turn > outage) == (session > 0) }
		for i, other := range []func(turn, session int) bool{inTurn, shifting, stores[1]} {
			if confirmedBySeries(random, diag.Paused, other) == analyzer.StaleRead {
				t.Errorf("seed %d: system %d was taken for a store that lags", seed, i)
			}
		}
		if confirmedBySeries(random, diag.InTurn, inTurn) == analyzer.NoSessionAffinity {
			poolsConfirmed++
		}
	}
	if poolsConfirmed != worlds {
		t.Errorf("%d of %d pools were confirmed", poolsConfirmed, worlds)
	}
}

func TestAPoolsWitnessNamesItsInstancesAndSessions(t *testing.T) {
	f := analyzeSeries(rand.New(rand.NewPCG(1, 0)), diag.InTurn, func(turn, session int) bool { return turn%3 == session }).Findings[0]
	if !strings.Contains(f.Message, "load balancer") || !strings.Contains(f.Proof, "3 instances") || len(f.Witness) != 4 {
		t.Fatalf("%s. %s %+v", f.Message, f.Proof, f.Witness)
	}
	for _, lane := range f.Witness {
		verb := map[int]string{200: " knows", 404: " does not know"}[lane.Status]
		if !strings.HasPrefix(lane.Note, "instance ") || !strings.HasSuffix(lane.Note, verb+" session "+lane.Session[:8]) {
			t.Errorf("session %s got %d, and its note is %q", lane.Session, lane.Status, lane.Note)
		}
	}
}
