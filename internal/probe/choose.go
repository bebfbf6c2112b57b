package probe

import (
	"context"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

const maxPages = 1000 // of tools/list

// choose settles on the large and the small request, among those that the server has, and adds the era to the run.
func (l *lab) choose(ctx context.Context, s *session) {
	l.eras, l.detecting = append(l.eras, l.era), false
	l.large, l.small = mcpclient.ListTools, mcpclient.Ping
	if !l.hasHandshake() {
		l.small = mcpclient.Discover
		l.readSchemas(ctx, s)
	}
	if l.Tool != "" {
		l.small = l.callTool(l.Tool, string(l.Args))
	}
	// Where the user says what to send, the probe tries nothing else first if it can help it.
	if l.hasTools && (l.Scenario != nil || l.Calls > 0 && (l.Tool != "" || !l.Mixed)) || l.Calls > 0 && l.Tool != "" {
		l.notice("the probe used MCP revision %s", l.revision)
		return
	}
	l.pace(ctx, s)
	lists := []mcpclient.Message{mcpclient.ListTools, {Method: "resources/list"}, {Method: "prompts/list"}}
	offered := slices.IndexFunc(lists, func(m mcpclient.Message) bool {
		return l.offers(ctx, s, m, l.hasTools && m.Method == mcpclient.ListTools.Method)
	})
	l.large = l.small
	if offered >= 0 {
		l.large = lists[offered]
	}
	switch {
	case l.Tool != "":
		l.send(ctx, request{session: s, message: l.small, step: diag.Setup}) // the plan needs to know how long it takes
	case offered >= 0 && !l.offers(ctx, s, l.small, !l.hasHandshake()):
		l.small = l.large
	}
	l.notice("the probe used MCP revision %s. Its large request was %s, and its small one was %s", l.revision, l.large.Method, l.small.Method)
}

// offers tries a method. Its refusal is no failure, unless the server had promised it.
func (l *lab) offers(ctx context.Context, s *session, m mcpclient.Message, promised bool) bool {
	r := l.try(ctx, request{session: s, message: m, step: diag.Setup})
	if r.Reason == diag.Unsupported || !promised && r.Unsatisfied() {
		return false
	}
	l.keep(ctx, &r)
	return promised || m.Method == mcpclient.Ping.Method || !r.Failed() || r.Lost()
}

func (e *era) callTool(tool, args string) mcpclient.Message {
	return mcpclient.CallTool(tool, args, e.schemas[tool])
}

// readSchemas pages through tools/list until it has seen the tools that the run will call.
func (l *lab) readSchemas(ctx context.Context, s *session) {
	wanted := map[string]bool{l.Tool: true, l.SlowTool: true}
	if l.Scenario != nil {
		for _, step := range l.Scenario.Steps {
			wanted[step.Tool] = true
		}
	}
	delete(wanted, "")
	m := mcpclient.ListTools.Captured()
	for page, failures := 0, 0; len(wanted) > 0 && page < maxPages && failures < maxTries; page++ {
		r := l.try(ctx, request{session: s, message: m, step: diag.Setup})
		if r.void || r.Reason == diag.Unsupported {
			return
		}
		l.keep(ctx, &r)
		if !r.succeeded() {
			failures++
			continue
		}
		result := r.Result()
		for _, tool := range result.Tools {
			if wanted[tool.Name] {
				l.schemas[tool.Name] = tool.InputSchema
				delete(wanted, tool.Name)
			}
		}
		if result.NextCursor == "" {
			return
		}
		m = mcpclient.ListTools.Captured().With("cursor", result.NextCursor)
	}
}
