// Package live analyzes spans as they arrive, in bounded memory.
//
// It has no rules of its own. Every few seconds it hands the analyzer a window,
// which is a part of the history chosen so that nothing looks wrong merely
// because the rest is absent. It then counts the rulings that are due.
//
// A record goes through these stages, by the time since it arrived. No
// sender's clock has a say in that.
//
//	young    Spans that came before it may still be on their way, so it stays out of the window.
//	mature   It serves as evidence.
//	due      What follows it is mature too. Rulings on it are counted, each once.
//	settled  The last ruling on it is final.
//	old      It is dropped, unless its key or session needs it as a remnant.
//
// A census of sequence numbers tells the analyzer that what was dropped is not
// missing. It also carries over which instances share their stores and sessions,
// and how far their clocks can differ.
package live

import (
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// The ages at which the stages begin.
const (
	// batchDelay is how long an exporter holds a span back, with some time to send it.
	batchDelay = policy.ExportDelay/2 + 250*time.Millisecond
	matureAge  = batchDelay
	dueAge     = 2 * batchDelay
	settledAge = 4 * batchDelay
	oldAge     = 5 * batchDelay
	// roundEvery is the time between two analyses.
	roundEvery = batchDelay / 2
	// JudgedWithin is how soon after its arrival a span has been judged, unless its request is still open.
	JudgedWithin = dueAge + roundEvery + time.Second
	// patience is how long a ruling on a store call waits for the span of its request.
	patience = 2 * time.Minute
)

// Limits bound a monitor's memory.
type Limits struct {
	// Least is how many of the newest records stay whole however old they are.
	// Light traffic is thus judged on many minutes of context.
	Least uint64
	// Most is how many records stay whole at most. Past that, they go through their stages early.
	Most uint64
	// RemnantBytes bounds what is remembered of keys and sessions beyond those records.
	RemnantBytes int
}

// DefaultLimits keep a process under 300 MB.
var DefaultLimits = Limits{Least: 50_000, Most: 300_000, RemnantBytes: 64 << 20}

// Config sets up a monitor.
type Config struct {
	Limits Limits
	// Skew, unless nil, is the user's word on how far clocks differ.
	Skew *time.Duration
	// Announce is told of each new finding.
	Announce func(News)
}

// News is a finding that is new, or that is back after a quiet time.
type News struct {
	Label
	// Finding is worked out from a few occurrences. Its counts and rates cover only those.
	Finding analyzer.Finding
	// Evidence is OTLP JSON Lines that show the finding, alone or beside any
	// other spans. It is nil if no such excerpt could be made.
	Evidence []byte
	// Part is the lowest of the parts that the evidence came from. See [Monitor.Add].
	Part uint32
	// Again says that the finding was announced without evidence, and that only that is new.
	// GivenUp says that no more excerpts will be tried.
	Again, GivenUp bool
}

// Monitor judges a stream of spans. It is not safe for concurrent use.
type Monitor struct {
	config Config
	now    time.Time

	arrivals  arrivals
	stages    stages // as of the last round
	lastRound arrival
	rounds    uint32
	thinned   place // how far the last thinning went
	judged    place // how far an earlier run has counted the rulings
	replayed  bool  // the times of arrival are made up

	census  census
	lasting diag.Census // what earlier windows have shown about the stores and the clocks
	clocks  clocks
	repeats repeats
	memory  memory
	book    book
	totals  totals
}

// New returns a monitor that has seen nothing.
func New(config Config) *Monitor {
	return &Monitor{config: config, stages: stages{held: oldAge}, census: census{}, memory: newMemory(), book: newBook()}
}

// Add takes in records that arrived together. Part says where the caller has
// stored them. Add runs an analysis if records come faster than time would age them.
func (m *Monitor) Add(now time.Time, h *diag.History, part uint32) {
	m.advance(now)
	m.admit(h, record{place: m.arrivals.add(m.now, sizeOf(h)), part: part})
	if uint64(m.arrivals.newest-m.lastRound.place) >= m.config.Limits.volume(roundEvery) {
		m.round(m.currentStages())
	}
}

// Replay takes in records from a file, whose times of arrival are not known. It paces them
// so that none is hurried, and returns the time that it has reached. Old records, which
// must come first, serve only as evidence.
func (m *Monitor) Replay(now time.Time, h *diag.History, part uint32, old bool) time.Time {
	m.replayed = true
	if old {
		m.judged = m.arrivals.newest + place(sizeOf(h))
	}
	now = now.Add(oldAge * time.Duration(sizeOf(h)) / time.Duration(m.config.Limits.Most))
	m.Add(now, h, part)
	return now
}

func sizeOf(h *diag.History) int {
	return h.Requests.Len() + h.Ops.Len() + h.Links.Len() + h.Readings.Len() + h.WatchedKeys.Len()
}

// Tick lets time pass, and runs an analysis if one is due. Call it a few times a second.
func (m *Monitor) Tick(now time.Time) {
	m.advance(now)
	if m.now.Sub(m.lastRound.at) < roundEvery {
		return
	}
	next := m.currentStages()
	if next.mature != m.stages.mature || next.due != m.stages.due || m.book.outOfPatience(m.now) {
		m.round(next)
	}
}

func (m *Monitor) advance(now time.Time) {
	if now.After(m.now) {
		m.now = now
	}
}

// Finish judges all that is left, since nothing more will come, and reports on the whole run.
func (m *Monitor) Finish() *analyzer.Report {
	last := m.currentStages()
	last.complete, last.mature, last.due, last.final = m.arrivals.newest, m.arrivals.newest, m.arrivals.newest, true
	return m.report(m.round(last))
}

func (m *Monitor) round(next stages) *window {
	m.totals.hurried += int(next.due - min(next.due, max(m.stages.due, next.complete)))
	m.stages, m.lastRound = next, arrival{m.now, m.arrivals.newest}
	m.rounds++
	m.memory.adopt(next, m.census)
	w := m.window()
	m.judge(w)
	m.memory.expire(next.old)
	if uint64(next.old-m.thinned) >= uint64(m.arrivals.newest-next.old)/4 && next.old > m.thinned {
		m.memory.thin(m.clocks, next.old, m.arrivals.newest, m.config.Limits.RemnantBytes)
		m.census.trim()
		m.thinned = next.old
	}
	return w
}
