package probe

import (
	"fmt"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
)

// Record is one exchange, with the calls in its X-Mcp-Diag.
type Record struct {
	diag.Request
	Calls diag.Line

	era           *era
	experiment    *experiment
	ownConnection bool // it went over the connection of its session's handshake
	place         int  // its step in the scenario, if it has one
}

// isPlayed reports whether the exchange is a step in a run of the scenario.
func (r *Record) isPlayed() bool { return r.Step == diag.Scenario || r.Step.ReadsBack() }

// Result is a run.
type Result struct {
	Records []Record
	Notices []string
	// Stopped says why the run did not do all that it was asked to, if so.
	Stopped error

	runner *runner
}

func (r *runner) result(stopped error) *Result {
	if r.client.Throttled() {
		r.notice("the server answered with 429, so the probe slowed down. That lowers the throughput")
	}
	if stopped != nil {
		r.notice("the probe stopped early: %v", stopped)
	} else {
		stopped = r.shortfall()
	}
	for _, e := range r.eras {
		e.noteSensitivity()
	}
	return &Result{Records: r.records, Notices: r.notices, Stopped: stopped, runner: r}
}

// leaveUnchecked notes that the run could not have shown some kinds.
func (r *runner) leaveUnchecked(reason string, kinds ...analyzer.Kind) {
	r.noteNotChecked(analyzer.NotChecked{Reason: reason}, kinds)
}

// leaveInDoubt notes that the run left out its test for some kinds, so that it cannot clear the server.
func (r *runner) leaveInDoubt(reason string, kinds ...analyzer.Kind) {
	r.noteNotChecked(analyzer.NotChecked{Reason: reason, Misleading: true}, kinds)
}

func (r *runner) noteNotChecked(note analyzer.NotChecked, kinds []analyzer.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kind := range kinds {
		note.Kind = kind
		r.notChecked = append(r.notChecked, note)
	}
}

// shortfall keeps a run from passing on calls that the user asked for, and whose outcome nobody knows.
func (r *runner) shortfall() error {
	unknown, made := 0, 0
	for _, record := range r.records {
		if record.Outcome == 0 && (!r.explores() || r.Scenario != nil) {
			unknown++
		}
		if record.Step == diag.Gate {
			made++
		}
	}
	var err error
	switch {
	case unknown > 0:
		err = fmt.Errorf("the outcome of %d calls is unknown", unknown)
	case r.isGate() && r.Scenario == nil && made < r.Calls:
		err = fmt.Errorf("only %d of %d calls could be made", made, r.Calls)
	default:
		return nil
	}
	r.notice("%v", err)
	return err
}

// noteSensitivity tells the smallest failure rate that 19 runs in 20 would have seen.
func (e *era) noteSensitivity() {
	const chanceToMiss = 0.05
	what, runs := e.large.Method+" requests one at a time", map[[16]byte]bool{}
	test := func(r *Record) bool { return r.Step != diag.Setup && !r.Step.Control() && r.Method == e.large.Method }
	switch {
	case e.isLoad():
		return
	case e.Scenario != nil:
		what, test = "runs of the scenario", (*Record).isPlayed
	case e.isGate():
		what, test = "calls", func(r *Record) bool { return r.Step == diag.Gate }
	}
	for _, r := range e.find(func(r *Record) bool { return r.Outcome != 0 && r.Step != diag.Parallel && test(r) }) {
		runs[r.Trace] = true
	}
	if len(runs) > 0 {
		rate := 1 - math.Pow(chanceToMiss, 1/float64(len(runs)))
		e.notice("the probe made %d %s, with MCP revision %s. If %.1f%% of them fail, a run of that size catches it 19 times in 20", len(runs), what, e.revision, 100*rate)
	}
}

func historyOf(records []Record) *diag.History {
	history := &diag.History{Spans: len(records)}
	for _, record := range records {
		history.AddRequest(record.Request, record.Calls)
	}
	return history
}

// storeFaults are the kinds that watching the store can settle.
var storeFaults = []analyzer.Kind{
	analyzer.StaleRead, analyzer.FailedWrite, analyzer.FailedRead, analyzer.StoreLostKey, analyzer.ConcurrentOverwrite, analyzer.LostUpdate,
}

// Report analyzes the run, and adds the commands that reproduce and settle its findings.
func (r *Result) Report() *analyzer.Report {
	history := historyOf(r.Records)
	r.runner.Watcher.AddTo(history)
	report := analyzer.Analyze(history, analyzer.WithWorkload())
	report.Notices = append(report.Notices, r.Notices...)
	report.Summary.Unfinished = r.Stopped != nil
	for _, n := range r.runner.notChecked {
		// A warning does not make up for an experiment that was left out.
		isFault := slices.ContainsFunc(report.Errors(), func(f analyzer.Finding) bool { return f.Kind == n.Kind })
		inDoubt := slices.ContainsFunc(report.NotChecked, func(other analyzer.NotChecked) bool { return other.Kind == n.Kind && other.Misleading })
		if n.Misleading && !isFault || !inDoubt && report.Count(n.Kind) == 0 {
			report.NotChecked = append(slices.DeleteFunc(report.NotChecked, func(other analyzer.NotChecked) bool { return other.Kind == n.Kind }), n)
		}
	}
	// A gate answers for the calls that it was asked to make.
	calls := slices.IndexFunc(report.Experiments, func(s analyzer.Stats) bool { return s.Name == diag.Gate.String() })
	if calls >= 0 {
		name := report.Overall.Name
		report.Overall = report.Experiments[calls]
		report.Overall.Name = name
	}
	if r.gatesScenario() {
		report.Overall.Failed = analyzer.NewRate(r.gateRuns())
	}
	_, unwatched := r.runner.Watcher.(unwatched)
	for i := range report.Findings {
		f := &report.Findings[i]
		f.Advice.Reproduce = r.commandsFor(f)
		if unwatched && suspects(f, storeFaults...) {
			// The step with the command replaces the same step in words.
			steps := slices.DeleteFunc(f.Advice.Steps(), func(step string) bool { return step == settle.WatchStore })
			f.Advice.SetSteps(append(steps, r.runner.withRedis()))
		}
	}
	report.Conclude()
	return report
}

func (r *Result) gatesScenario() bool { return r.runner.isGate() && r.runner.Scenario != nil }

// gateRuns counts the runs of the scenario that a gate made. One that got no session has failed.
func (r *Result) gateRuns() (failed, total int) {
	runs := map[[16]byte]bool{}
	for _, record := range r.Records {
		if record.experiment.stage == requested && record.isPlayed() {
			runs[record.Trace] = runs[record.Trace] || record.Failed()
		}
	}
	total = len(runs)
	if r.Stopped == nil {
		total = max(total, r.runner.Calls)
	}
	failed = total
	for _, hasFailed := range runs {
		if !hasFailed {
			failed--
		}
	}
	return failed, total
}

// commandsFor returns the shell commands that show a finding, if there are any.
func (r *Result) commandsFor(f *analyzer.Finding) string {
	if len(f.Witness) == 0 {
		return ""
	}
	witness := r.witness(f)
	lasting := r.lastingRecipe(f.Kind, witness)
	switch {
	case lasting != "":
		return lasting
	case recipes[f.Kind] != nil:
		return r.runner.followRecipe(f.Kind, witness)
	}
	return r.runner.reproduce(f, witness)
}

// witness returns the request that shows a finding.
func (r *Result) witness(f *analyzer.Finding) *Record {
	lane := f.Witness[max(0, slices.IndexFunc(f.Witness, func(l analyzer.Lane) bool { return l.Outcome != diag.OK.String() }))]
	return &r.Records[max(0, slices.IndexFunc(r.Records, func(r Record) bool { return r.Trace.String() == lane.TraceID && r.ID == lane.RequestID }))]
}

// FailureRate returns the failed share of the calls. A failed handshake counts
// as a failed call. What the probe sends to find a cause does not count.
func (r *Result) FailureRate() float64 {
	if r.gatesScenario() {
		failed, total := r.gateRuns()
		return float64(failed) / float64(max(total, 1))
	}
	failed, total := 0, 0
	for _, record := range r.Records {
		isCall := record.Step != diag.Setup && record.ID != "" && record.Method != "initialize"
		afterwards := record.experiment.stage == followUp || !r.runner.explores() && record.experiment.stage != requested
		if afterwards || record.Step.Control() || !isCall && !record.Failed() {
			continue
		}
		total++
		if record.Failed() {
			failed++
		}
	}
	return float64(failed) / float64(max(total, 1))
}
