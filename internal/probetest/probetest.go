// Package probetest runs the probe in tests.
package probetest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe"
)

// Start serves h until the test ends, and returns its endpoint.
func Start(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL + "/mcp"
}

// Run probes a server, and fails the test if that cannot be done.
func Run(t *testing.T, config probe.Config) (*probe.Result, *analyzer.Report) {
	t.Helper()
	result, err := probe.Run(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	return result, result.Report()
}

// Spell lists findings as "kind", "kind?" if suspected and "(kind)" if a warning, in order.
func Spell(r *analyzer.Report) string {
	var list []string
	for _, f := range r.Findings {
		text := string(f.Kind)
		if f.Confidence == analyzer.Suspected {
			text += "?"
		}
		if f.Severity == analyzer.Warning {
			text = "(" + text + ")"
		}
		list = append(list, text)
	}
	if len(list) > 1 {
		slices.Sort(list[1:])
	}
	return strings.Join(list, " ")
}
