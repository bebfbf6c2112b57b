package edge

import (
	"bytes"
	"context"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/internal/interop/realtest"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// A system starts some software, and returns its endpoint.
type system func(*testing.T) string

func typeScript(setup string) system {
	return func(t *testing.T) string { return realtest.Node(t, "testdata/server.mjs", setup) }
}

func python(setup string) system {
	return func(t *testing.T) string { return realtest.Python(t, "testdata/server.py", setup) }
}

func goSDK(opts mcp.StreamableHTTPOptions, revisions ...string) system {
	return func(t *testing.T) string {
		s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: revisions})
		s.AddTool(&mcp.Tool{Name: "echo", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "ok"}}}, nil
		})
		return probetest.Start(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &opts))
	}
}

func mcpGo(opts ...server.StreamableHTTPOption) system {
	return func(t *testing.T) string {
		s := server.NewMCPServer("test", "1")
		s.AddTool(mcpgo.NewTool("echo"), func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			return mcpgo.NewToolResultText("ok"), nil
		})
		return probetest.Start(t, server.NewStreamableHTTPServer(s, opts...))
	}
}

// nginx is a gateway that passes streams well.
func nginx(behind system, directives string) system {
	return func(t *testing.T) string {
		return realtest.Nginx(t, behind(t), "proxy_http_version 1.1; proxy_buffering off; "+directives)
	}
}

const publicHost = "proxy_set_header Host mcp.example.com;"

// passOnly has nginx forward only the headers that every revision needs, and some more.
func passOnly(names ...string) string {
	directives := "proxy_pass_request_headers off;"
	for _, name := range append(names, "Accept", "Content-Type", "Mcp-Protocol-Version") {
		directives += "proxy_set_header " + name + " $http_" + strings.ToLower(strings.ReplaceAll(name, "-", "_")) + ";"
	}
	return directives
}

func rewrite(from, to string) string {
	return "sub_filter_types *; sub_filter_once off; sub_filter '" + from + "' '" + to + "';"
}

func allowOrigin(exposed string) string {
	const origin = "add_header Access-Control-Allow-Origin * always;"
	return origin + "add_header Access-Control-Expose-Headers '" + exposed + "' always; if ($request_method = OPTIONS) {" + origin +
		"add_header Access-Control-Allow-Headers 'Content-Type, Mcp-Session-Id, Mcp-Protocol-Version'; return 204; }"
}

var (
	stateful  = goSDK(mcp.StreamableHTTPOptions{})
	stateless = goSDK(mcp.StreamableHTTPOptions{Stateless: true})
	older     = goSDK(mcp.StreamableHTTPOptions{}, "2025-06-18")
)

// sideBySide runs more cases at once than t.Parallel would, since a probe mostly waits.
func sideBySide[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var all sync.WaitGroup
	slots := make(chan struct{}, 4)
	for name, c := range cases {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { test(t, c) })
		})
	}
	all.Wait()
}

func configFor(url string) probe.Config {
	return probe.Config{URL: url, Tool: "echo", Timeout: 30 * time.Second}
}

func TestFaultsAreNamedAndReproduced(t *testing.T) {
	type fault struct {
		system system
		want   string
		// The finding's commands print something that matches shows, and nothing that matches lacks.
		shows, lacks string
	}
	sideBySide(t, map[string]fault{
		"400 for an unknown session":     {typeScript("unknown-400"), "(wrong-unknown-session-status)", "HTTP/1.1 400", ""},
		"cors() with its defaults":       {typeScript("cors-default"), "cors-blocks-session", "Allow-Origin", "Mcp-Session-Id"},
		"cors() with too few headers":    {typeScript("cors-few-headers"), "cors-blocks-session", `Allow-Headers: Content-Type\s`, ""},
		"one stateless transport":        {typeScript("one-stateless-transport"), "shared-transport", "HTTP/1.1 500", ""},
		"one stateful transport":         {typeScript("one-stateful-transport"), "shared-transport", "already initialized", ""},
		"one McpServer":                  {typeScript("one-server"), "shared-transport non-json-response", "Already connected", ""},
		"only the newest transport":      {typeScript("newest-transport"), "shared-transport session-not-found", "HTTP/1.1 404", ""},
		"TypeScript under a public name": {nginx(typeScript("healthy"), publicHost), "host-refused", "HTTP/1.1 403", ""},
		"Python under a public name":     {nginx(python("healthy"), publicHost), "host-refused", "HTTP/1.1 421", ""},
		"go-sdk under a public name":     {nginx(stateful, publicHost), "host-refused", "HTTP/1.1 403", ""},
		"mcp-go under a public name":     {nginx(mcpGo(), publicHost), "host-refused", "HTTP/1.1 403", ""},
		"nginx exposes another header":   {nginx(stateful, allowOrigin("ETag")), "cors-blocks-session", "Expose-Headers: ETag", ""},
		"nginx drops Mcp-Method":         {nginx(stateless, passOnly()), "routing-header-stripped", "-32020", ""},
		"nginx drops Mcp-Name":           {nginx(stateless, passOnly("Mcp-Method")), "routing-header-stripped", "-32020", ""},
		"nginx renames events":           {nginx(stateful, rewrite("event: message", "event: reply")), "malformed-reply", `event: reply\$`, ""},
		"nginx drops blank lines":        {nginx(stateful, rewrite(`}\n\n`, `}\n`)), "malformed-reply", `\}\$\n$`, ""},
		"nginx drops resultType":         {nginx(stateless, rewrite(`"resultType"`, `"kind"`)), "malformed-reply", "HTTP/1.1 200", "resultType"},
		"go-sdk with one revision":       {older, "(version-refused)", "HTTP/1.1 400", ""},
	}, func(t *testing.T, c fault) {
		result, report := probetest.Run(t, configFor(c.system(t)))
		if probetest.Spell(report) != c.want {
			t.Fatalf("found %q, want %q: %s; %v", probetest.Spell(report), c.want, report.Headline, report.Notices)
		}
		var saved bytes.Buffer
		if err := result.Save(&saved); err != nil {
			t.Fatal(err)
		}
		again := probetest.Spell(spantest.Analyze(t, saved.Bytes()))
		if again != c.want {
			t.Errorf("the saved run gives %q, want %q", again, c.want)
		}
		commands := report.Findings[0].Advice.Reproduce
		printed, err := exec.CommandContext(t.Context(), "sh", "-c", commands).CombinedOutput()
		shown := regexp.MustCompile(c.shows).Match(printed) && (c.lacks == "" || !regexp.MustCompile(c.lacks).Match(printed))
		if err != nil || !shown || !strings.Contains(commands, "# Failure: ") {
			t.Errorf("%s\nprinted (%v):\n%s", commands, err, printed)
		}
	})
}

func TestCuredAndHealthySystemsPass(t *testing.T) {
	sideBySide(t, map[string]system{
		"a transport for each session":   typeScript("healthy"),
		"a transport for each request":   typeScript("stateless"),
		"TypeScript 2":                   typeScript("v2"),
		"cors() with the session header": typeScript("cors-cured"),
		"allowedHosts":                   nginx(typeScript("public-host"), publicHost),
		"allowed_hosts":                  nginx(python("public-host"), publicHost),
		"FastMCP":                        python("fastmcp"),
		"DisableLocalhostProtection":     nginx(goSDK(mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}), publicHost),
		"WithDisableLocalhostProtection": nginx(mcpGo(server.WithDisableLocalhostProtection(true)), publicHost),
		"nginx sends localhost":          nginx(stateful, "proxy_set_header Host localhost:$proxy_port;"),
		"nginx exposes the header":       nginx(stateful, allowOrigin("Mcp-Session-Id")),
		"nginx forwards the headers":     nginx(stateless, passOnly("Mcp-Method", "Mcp-Name")),
		"go-sdk with every revision":     stateful,
	}, func(t *testing.T, s system) {
		_, report := probetest.Run(t, configFor(s(t)))
		if probetest.Spell(report) != "" || report.Summary.Unfinished {
			t.Errorf("found %q: %s; %v", probetest.Spell(report), report.Headline, report.Notices)
		}
	})
}

// The probe's own session is the only one, and so must survive. A second run finds it taken, and must not end it either.
func TestTheOnlySessionSurvives(t *testing.T) {
	url := typeScript("one-stateful-transport")(t)
	for _, config := range []probe.Config{{URL: url, Calls: 5}, {URL: url}} {
		result, report := probetest.Run(t, config)
		if !strings.Contains(report.Headline, "shared-transport (confirmed)") || !strings.Contains(report.Headline, "HTTP 400") || len(result.Records) > 12 {
			t.Errorf("after %d requests: %s", len(result.Records), report.Headline)
		}
	}
}
