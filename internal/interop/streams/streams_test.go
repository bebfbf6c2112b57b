package streams_test

import (
	"bytes"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

const (
	gzip       = "gzip on; gzip_types text/event-stream; "
	unbuffered = "proxy_buffering off; "
	impatient  = "proxy_read_timeout 1s; "
	heartbeat  = 200 * time.Millisecond
)

type trial struct {
	server setup
	// want is a pattern for the findings, and message one for the first one's text. Both are empty for a healthy server.
	want, message string
	// shows is a pattern for the output of the commands that reproduce the first finding.
	shows string
}

// Each fault is followed by the cures that its finding names.
var trials = map[string]trial{
	"go-sdk":               {server: goSDK{}.start},
	"go-sdk, JSON":         {server: goSDK{transport: mcp.StreamableHTTPOptions{JSONResponse: true}}.start},
	"go-sdk, stateless":    {server: goSDK{transport: mcp.StreamableHTTPOptions{Stateless: true}}.start},
	"go-sdk, event store":  {server: goSDK{transport: mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}}.start},
	"go-sdk via nginx":     {server: behindNginx(goSDK{}.start, "")},
	"mcp-go":               {server: mcpGo()},
	"mcp-go, no GET":       {server: mcpGo(server.WithDisableStreaming(true))},
	"Python":               {server: python},
	"TypeScript":           {server: typeScript("sessions")},
	"TypeScript via nginx": {server: behindNginx(typeScript("sessions"), "")},

	"nginx compresses and buffers": {
		behindNginx(mcpGo(), gzip), "stream-buffered", `all 8 progress events at once`, `notifications/progress`,
	},
	"nginx compresses, with proxy_buffering off": {server: behindNginx(mcpGo(), gzip+unbuffered)},
	"nginx compresses, with X-Accel-Buffering":   {server: behindNginx(typeScript("sessions"), gzip)},

	"nginx withholds the GET's headers": {
		behindNginx(mcpGo(), ""), "get-stream-broken", `GET got no status line`, `second GET: ended after 2\.`,
	},
	"nginx with proxy_buffering off": {server: behindNginx(mcpGo(), unbuffered)},

	"nginx cuts silent streams": {
		behindNginx(goSDK{}.start, unbuffered+impatient), "stream-cut", `GET was cut at 1\.\d s of silence`, `ended after 1\.`,
	},
	"nginx waits for longer":   {server: behindNginx(goSDK{}.start, unbuffered+"proxy_read_timeout 1h;")},
	"heartbeats of mcp-go":     {server: behindNginx(mcpGo(server.WithHeartbeatInterval(heartbeat)), unbuffered+impatient)},
	"heartbeats of TypeScript": {server: behindNginx(typeScript("heartbeats"), impatient)},

	"nginx gives up on a JSON response": {
		behindNginx(goSDK{transport: mcp.StreamableHTTPOptions{JSONResponse: true, Stateless: true}}.start, impatient),
		"stream-cut non-json-response", `slow was cut at 1\.\d s of silence \(HTTP 504\)`, `504 Gateway`,
	},
	"heartbeats of go-sdk": {
		server: behindNginx(goSDK{quiet: true, transport: mcp.StreamableHTTPOptions{Stateless: true, StreamKeepAlive: heartbeat}}.start, impatient),
	},
	"WriteTimeout": {
		goSDK{writeTimeout: 900 * time.Millisecond}.start, "stream-cut", `slow was cut at an age of 1\.\d s`, `ended after 1\.`,
	},

	// A request that arrives just as its session is closed loses its response.
	"KeepAlive": {
		goSDK{server: mcp.ServerOptions{KeepAlive: 1500 * time.Millisecond}}.start,
		"session-expired-early (dropped-response )?session-not-found", `age of 1\.\d s, while it was in use, for lack of a GET stream`, `(?s)200 OK.*404 Not Found`,
	},
	"SessionTimeout in its place": {server: goSDK{transport: mcp.StreamableHTTPOptions{SessionTimeout: 2 * time.Second}}.start},

	"the transport is closed with its GET": {
		typeScript("closes-with-get"), "get-stream-broken session-not-found", `refused once the session's GET stream had closed`, `second GET: HTTP/1.1 404`,
	},

	"one transport for all clients": {
		typeScript("old-shared"), "shared-transport", `failed when another client used the same id`, `"result":\{\}`,
	},
	"a transport for each request": {server: typeScript("old-per-request")},
}

func TestFaultsAndCures(t *testing.T) {
	// The trials mostly wait, so more run at once than t.Parallel would allow.
	var all sync.WaitGroup
	slots := make(chan struct{}, 8)
	for name, c := range trials {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			t.Run(name, c.run)
		})
	}
	all.Wait()
}

func (c trial) run(t *testing.T) {
	result, report := probetest.Run(t, probe.Config{URL: c.server(t), Calls: 4, SlowTool: "slow", Hold: 2500 * time.Millisecond})
	if !regexp.MustCompile("^"+c.want+"$").MatchString(probetest.Spell(report)) || result.Stopped != nil {
		t.Fatalf("found %q, want %q; %s; %v", probetest.Spell(report), c.want, report.Headline, report.Notices)
	}
	var saved bytes.Buffer
	if err := result.Save(&saved); err != nil {
		t.Fatal(err)
	}
	if again := spantest.Analyze(t, saved.Bytes()); again.Headline != report.Headline {
		t.Errorf("the run says %q, and the saved run %q", report.Headline, again.Headline)
	}
	if c.want == "" {
		return
	}
	finding := report.Findings[0]
	if !regexp.MustCompile(c.message).MatchString(finding.Message) {
		t.Errorf("the message is %q, want %q", finding.Message, c.message)
	}
	output, _ := exec.CommandContext(t.Context(), "sh", "-c", finding.Advice.Reproduce).CombinedOutput() // curl fails on a cut stream
	if !regexp.MustCompile(c.shows).Match(output) || !strings.Contains(finding.Advice.Reproduce, "# Failure: ") {
		t.Errorf("want %q from\n%s\nbut got\n%s", c.shows, finding.Advice.Reproduce, output)
	}
}
