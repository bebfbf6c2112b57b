// Package clickhousetest runs a real ClickHouse engine for tests: the npm
// package chdb, behind a small HTTP front. The script .ci/run installs it. A
// test that lacks it is skipped, unless CI is set.
package clickhousetest

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

var (
	//go:embed front.cjs
	front []byte
	//go:embed table.sql
	createTable string
)

// A user of the engine who may change neither data nor settings.
const (
	ReadOnlyUser     = "reader-name"
	ReadOnlyPassword = "p@ss/word"
)

// Sharded is a Distributed table. Each of its two shards has half of the spans of otel_traces.
const Sharded = "sharded"

// Engine is a running engine.
type Engine struct{ URL string }

// Start runs an engine with an empty table otel_traces, until the test ends.
func Start(t testing.TB) Engine {
	t.Helper()
	cache, _ := os.UserCacheDir()
	modules := cmp.Or(os.Getenv("MCPDIAG_TEST_CHDB"), filepath.Join(cache, "mcpdiag", "clickhouse"))
	_, err := os.Stat(filepath.Join(modules, "node_modules", "chdb"))
	testenv.Require(t, "chdb", err)
	dir := t.TempDir()
	script := filepath.Join(dir, "front.cjs")
	must(t, os.WriteFile(script, front, 0o600))
	cmd := exec.Command("node", script, modules, dir)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait()
	})
	port, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	e := Engine{"http://127.0.0.1:" + strings.TrimSpace(port)}
	e.Exec(t, createTable)
	e.Exec(t, "CREATE VIEW half AS SELECT * FROM otel_traces WHERE cityHash64(SpanId) % 2 + 1 = shardNum()")
	e.Exec(t, "CREATE TABLE "+Sharded+" AS otel_traces ENGINE = Distributed(two, default, half)")
	return e
}

// Exec runs a statement.
func (e Engine) Exec(t testing.TB, statement string) {
	t.Helper()
	response, err := http.Post(e.URL, "text/plain", strings.NewReader(statement))
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%.100s: %s %v", statement, text, err)
	}
}

// Insert adds a service's spans to otel_traces.
func (e Engine) Insert(t testing.TB, service string, rows []Row) {
	t.Helper()
	e.Exec(t, "INSERT INTO otel_traces FORMAT JSONEachRow\n"+string(Export(service, rows)))
}

// Export returns rows as a file that mcpdiag analyze reads.
func Export(service string, rows []Row) []byte {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, row := range rows {
		row.ServiceName = service
		_ = lines.Encode(row) // a row holds only text and numbers
	}
	return text.Bytes()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
