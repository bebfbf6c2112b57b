package wire_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
)

func TestMCPIsToldFromOtherTraffic(t *testing.T) {
	for want, scenes := range map[bool][]scene{
		true: {
			{name: "a call", noSession: true},
			{name: "a notification", request: notification},
			{name: "a client's response", request: reply},
			{name: "a batch", request: "[" + call + "]"},
			{name: "the start of a call", request: call[:30]},
			{name: "a call with no tag", request: `{"id":1,"method":"tools/list"}`},
			{name: "GET with a session", verb: "GET"},
			{name: "DELETE with a revision", verb: "DELETE", noSession: true, version: "2025-06-18"},
		},
		false: {
			{name: "a form with a session id", request: "user=ann"},
			{name: "REST with a method", request: `{"id":1,"method":"card"}`},
			{name: "REST with an error", request: `{"error":"authorization_pending"}`},
			{name: "a health check", verb: "GET", noSession: true},
			{name: "a preflight", verb: "OPTIONS"},
		},
	} {
		for _, s := range scenes {
			if s.play(false, 3).IsMCP() != want {
				t.Errorf("%s: IsMCP is not %v", s.name, want)
			}
		}
	}
}

func TestOnlyAToolCallNamesATool(t *testing.T) {
	for request, want := range map[string]string{call: "t", `{"id":1,"method":"prompts/get","params":{"name":"p"}}`: ""} {
		var r diag.Request
		scene{request: request, status: 200}.play(false, 3).Describe(&r)
		if r.Tool != want {
			t.Errorf("%s: tool %q, want %q", request, r.Tool, want)
		}
	}
}
