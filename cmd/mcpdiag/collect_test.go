package main

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/collect"
)

func TestABusyGRPCPort(t *testing.T) {
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	receiver := collect.NewReceiver(io.Discard, func(error) {})
	if server, note, err := startGRPC(receiver, "", other.Addr().String()); server != nil || err != nil || !strings.Contains(note, "gRPC is off") {
		t.Errorf("by default: %q, %v", note, err)
	}
	if _, _, err := startGRPC(receiver, other.Addr().String(), ""); err == nil {
		t.Error("an address that was asked for fails silently")
	}
	if defaultGRPCAddr("http://[::]:4318") != usualGRPCAddr || defaultGRPCAddr("http://127.0.0.1:9000") != "" {
		t.Error("the default does not follow the port of HTTP")
	}
}

func TestParseCap(t *testing.T) {
	const bad = -1
	for text, want := range map[string]int64{
		"0": 0, "256MB": 256 << 20, "1.5g": 3 << 29, "2 GiB": 2 << 30, "1048576": 1 << 20,
		"500": bad, "": bad, "MB": bad, "-1GB": bad, "1GM": bad, "NaN": bad, "1e30": bad, "5 parsecs": bad,
	} {
		if got, err := parseCap(text); (err != nil) != (want == bad) || err == nil && got != want {
			t.Errorf("%q: %d, %v", text, got, err)
		}
	}
}
