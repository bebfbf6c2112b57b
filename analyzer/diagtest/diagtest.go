// Package diagtest runs an MCP handler under load in a Go test, and fails the
// test on a fault.
package diagtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

// Load is the traffic that [Run] sends. The zero value lists the tools and calls none.
type Load struct {
	// Tool is called with Args, which is a JSON object.
	Tool, Args string
	// Scenario is the text of a scenario file. It takes the place of Tool.
	Scenario string
	// Workers is how many requests run at once. The default is 8.
	Workers int
	// Calls is the number of calls in each round, or of runs of the scenario. The default is 200.
	Calls int
	// Path is the MCP endpoint. The default is /mcp.
	Path string
	// Header is sent with every request.
	Header http.Header
	// TracerProvider is for a handler and stores that were given a provider by
	// an option. Without it, Run listens to the global provider, and sets one if there is none.
	TracerProvider *sdktrace.TracerProvider
}

// Run serves handler on loopback, sends it two rounds of load, and analyzes what
// the clients and the server saw. In the first round each client has a session
// of its own. In the second they all share one, unless there is a scenario.
//
// The test fails unless the verdict is OK, and its log has the report with the
// witness. Warnings are only logged. To see inside the store, build the handler
// as in production, with httpmw.NewHandler and a wrapped store, but do not sample by key.
//
// A process numbers its spans in one series, so Run cannot be part of a parallel test.
func Run(t testing.TB, handler http.Handler, load Load) *analyzer.Report {
	t.Helper()
	if !runsAlone(t) {
		t.Fatal("diagtest: Run cannot be part of a parallel test, because the store calls of other tests would mix with its own")
	}
	r, err := diagnose(handler, load)
	if err != nil {
		t.Fatalf("diagtest: %v", err)
	}
	var terminal report.Terminal
	var text strings.Builder
	terminal.Report(r)
	_ = terminal.Flush(&text) // a Builder does not fail
	switch {
	case r.Verdict != analyzer.OK:
		t.Error("\n" + text.String())
	case len(r.Findings) > 0:
		t.Log("\n" + text.String())
	case r.Summary.StoreOps == 0:
		t.Log("diagtest: no call reached a wrapped store, so only the replies were checked")
	}
	return r
}

// runsAlone asks Setenv, which is the testing package's one way to refuse a parallel test.
func runsAlone(t testing.TB) (alone bool) {
	defer func() { alone = recover() == nil }()
	t.Setenv("MCPDIAG_DIAGTEST", "1")
	return
}

func diagnose(handler http.Handler, load Load) (*analyzer.Report, error) {
	rounds, err := load.rounds()
	if err != nil {
		return nil, err
	}
	spans, err := listen(load.TracerProvider)
	if err != nil {
		return nil, err
	}
	var clientView bytes.Buffer
	sendErr := send(handler, cmp.Or(load.Path, "/mcp"), rounds, &clientView)
	history, err := analyzer.ReadSpans(spans.stop(), &clientView)
	if err != nil {
		return nil, cmp.Or(sendErr, err)
	}
	r := analyzer.Analyze(history, analyzer.WithSkew(0)) // one process has one clock
	switch {
	case r.Verdict == analyzer.Fault:
		return r, nil
	case r.Summary.Sample != nil:
		return nil, errors.New("the handler samples by key, so most of the load went unseen; in the test, leave out WithKeySampling and unset MCPDIAG_SAMPLE")
	case onlyInHeaders(history):
		return nil, errors.New("the handler made store calls, but their spans did not arrive; set Load.TracerProvider to the provider that the handler and its stores use")
	}
	return r, sendErr
}

// onlyInHeaders reports whether there are store calls, and no span shows any of them.
func onlyInHeaders(history *diag.History) bool {
	for _, op := range history.Ops.All() {
		if !op.Is(diag.Untimed) {
			return false
		}
	}
	return history.Ops.Len() > 0
}

func (l Load) rounds() ([]probe.Config, error) {
	const workers, calls = 8, 200
	apart := probe.Config{
		Tool: l.Tool, Args: []byte(l.Args), Header: l.Header,
		Concurrency: []int{cmp.Or(l.Workers, workers)}, Calls: cmp.Or(l.Calls, calls),
	}
	switch {
	case l.Scenario != "" && l.Tool != "":
		return nil, errors.New("a Scenario names its own tools, so leave out Tool")
	case l.Scenario != "":
		var err error
		apart.Scenario, err = scenario.Parse([]byte(l.Scenario))
		return []probe.Config{apart}, err
	}
	together := apart
	together.SharedSession = true
	return []probe.Config{apart, together}, nil
}

// send writes what the clients saw to traces. It returns once every handler has returned.
func send(handler http.Handler, path string, rounds []probe.Config, traces *bytes.Buffer) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	defer server.CloseClientConnections()
	for _, round := range rounds {
		round.URL = server.URL + "/" + strings.TrimPrefix(path, "/")
		result, err := probe.Run(context.Background(), round)
		if err != nil {
			return err
		}
		if err := errors.Join(result.Save(traces), result.Stopped); err != nil {
			return err
		}
	}
	return nil
}
