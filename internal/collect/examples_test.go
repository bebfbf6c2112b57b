package collect_test

import (
	"bytes"
	"cmp"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

const examples = "../../examples/monitoring/"

func TestPrometheusAcceptsTheRulesAndThePage(t *testing.T) {
	promtool := testenv.Program(t, cmp.Or(os.Getenv("MCPDIAG_TEST_PROMTOOL"), "promtool"))
	page := newStation(t, 0).metrics()
	if !strings.Contains(page, `mcpdiag_findings_total{kind="stale-read",confidence="confirmed"} 0`+"\n") {
		t.Errorf("the counters do not start at zero:\n%s", page)
	}
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", examples + "alerts.yml"}, {"test", "rules", examples + "alerts_test.yml"}} {
		cmd := exec.Command(promtool, args...)
		cmd.Stdin = strings.NewReader(page)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", args, err, out)
		}
	}
}

func (d *disk) spans(t *testing.T) *analyzer.Report {
	d.mu.Lock()
	defer d.mu.Unlock()
	return spantest.Analyze(t, d.data)
}

func TestTheCollectorConfiguration(t *testing.T) {
	otelcol := os.Getenv("MCPDIAG_TEST_OTELCOL")
	if otelcol == "" {
		t.Skip("set MCPDIAG_TEST_OTELCOL to a Collector's binary")
	}
	var all, sample disk
	refused := func(err error) { t.Error(err) }
	server := must(collect.NewReceiver(&all, refused).StartGRPC("127.0.0.1:0"))
	defer server.Stop()
	backend := httptest.NewServer(collect.NewHandler(&sample, refused))
	defer backend.Close()

	addr := testenv.FreeAddress(t)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(otelcol, append(args, "--config", examples+"otelcol.yaml", "--set", "service.telemetry.metrics.level=none")...)
		cmd.Env = []string{"OTLP_GRPC_ADDR=127.0.0.1:0", "OTLP_HTTP_ADDR=" + addr, "MCPDIAG_GRPC_ADDR=" + server.Addr.String(), "TRACES_URL=" + backend.URL}
		return cmd
	}
	if out, err := command("validate").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var log bytes.Buffer
	collector := command()
	collector.Stderr = &log
	must(0, collector.Start())
	defer func() {
		_ = collector.Process.Kill()
		_ = collector.Wait()
		if t.Failed() || strings.Contains(strings.ToLower(log.String()), "deprecated") {
			t.Error(&log)
		}
	}()
	eventually := func(what string, holds func() bool) {
		for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("gave up waiting for", what)
			}
		}
	}

	const requests = 1000
	f := newFleet()
	f.lagging = 0.1
	var lines []byte
	for range requests {
		lines = append(lines, f.serve()...)
	}
	for n := range f.instances {
		lines = append(lines, f.flush(n)...)
	}
	for _, line := range bytes.Split(bytes.TrimSpace(lines), []byte("\n")) {
		eventually("the Collector", func() bool {
			response, err := http.Post("http://"+addr+collect.Path, jsonType, bytes.NewReader(line))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	want := spantest.Analyze(t, lines)
	eventually("the spans", func() bool {
		return all.spans(t).Summary.Spans == want.Summary.Spans && sample.spans(t).Summary.Spans > 0
	})
	if got := all.spans(t); got.Headline != want.Headline || got.Count(analyzer.StaleRead) != f.stale || sample.spans(t).Summary.Requests > requests/4 {
		t.Errorf("%s; the back end got %d requests", got.Headline, sample.spans(t).Summary.Requests)
	}
}
