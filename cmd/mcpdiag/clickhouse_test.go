package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcpdiag/mcpdiag/internal/clickhouse/clickhousetest"
)

func TestClickHouse(t *testing.T) {
	engine := clickhousetest.Start(t)
	traffic, err := os.ReadFile("../../internal/clickhouse/testdata/traffic.sql")
	if err != nil {
		t.Fatal(err)
	}
	engine.Exec(t, strings.NewReplacer("{spans:UInt64}", "40400", "{rarity:UInt64}", "1000").Replace(string(traffic)))
	// No request of this service fails, but none can be screened out.
	engine.Exec(t, `INSERT INTO otel_traces (Timestamp, TraceId, SpanId, ServiceName, SpanAttributes, Duration)
		SELECT now() - 60 - number, hex(sipHash128(number)), hex(number + 1), 'foreign', map('mcp.method.name', 'ping', 'http.response.status_code', '200'), 1000 FROM numbers(100)`)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/clickhouse",
		Setup: func(env *testscript.Env) error {
			env.Setenv("URL", engine.URL)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status},
	})
}
