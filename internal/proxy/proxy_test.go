package proxy_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
)

func TestDiagnosesFromTheUpstreamHeaders(t *testing.T) {
	for name, want := range map[string]analyzer.Kind{"stale-read": analyzer.StaleRead, "pool": analyzer.NoSessionAffinity} {
		r := newRig(t, proxy.Config{Target: startDemo(t, name), JSONErrors: true}, nil)
		result, err := probe.Run(context.Background(), probe.Config{URL: r.URL + "/mcp", Calls: 60})
		if err != nil {
			t.Fatal(err)
		}
		for view, report := range map[string]*analyzer.Report{"proxy": r.report(), "client": result.Report()} {
			if d := report.Diagnosis; d == nil || d.Cause != want || report.Summary.StoreOps == 0 {
				t.Errorf("%s, as the %s saw it: %+v", name, view, report.Findings)
			}
		}
	}
}

func TestHosts(t *testing.T) {
	target := start(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Mcp-Diag", "read (id)=0B[mine]")
		http.Redirect(w, r, "http://"+r.Host+r.URL.Path+"/?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
	})
	r := newRig(t, proxy.Config{Target: target.URL + "/mcp?key=1"}, nil)
	h := r.post(callOf(7)).header
	if h.Get("Location") != "/mcp/?key=1" || h.Get("X-Mcp-Diag") != "read (id)=0B[mine]" || h.Get("X-Mcp-Diag-Instance") != "" {
		t.Errorf("header %v", h)
	}
	rebound := r.request(context.Background(), callOf(7))
	rebound.Host = "rebound.example"
	if got := do(rebound); got.status != http.StatusForbidden {
		t.Errorf("a foreign Host got %d", got.status)
	}
}

func TestJSONErrors(t *testing.T) {
	target := start(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	r := newRig(t, proxy.Config{Target: target.URL, JSONErrors: true}, nil)
	if got := r.post(callOf(7)); got.status != http.StatusOK || !strings.Contains(got.body, `"id":7,"error"`) {
		t.Errorf("a drop became %+v", got)
	}
	target.Stop()
	if got := r.post(callOf(8)); got.status != http.StatusBadGateway || got.header.Get("Content-Type") != "application/json" {
		t.Errorf("a dead target gave %+v", got)
	}
	r.wantCalls("dropped", "error no-response")
}

func TestRefusesAHugeRequest(t *testing.T) {
	target := start(t, func(http.ResponseWriter, *http.Request) { t.Error("the request reached the target") })
	r := newRig(t, proxy.Config{Target: target.URL}, nil)
	if got := r.post(callOf(1) + strings.Repeat(" ", 64<<20)); got.status != http.StatusRequestEntityTooLarge {
		t.Errorf("%+v", got)
	}
	r.wantCalls("error")
}
