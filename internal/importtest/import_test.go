package importtest

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const mcpdiag = "github.com/mcpdiag/mcpdiag"

var (
	core     = []string{"/diag", "/storewrap", "/httpmw"}
	adapters = []string{"/storewrap/goredis", "/storewrap/scswrap", "/storewrap/gorillawrap", "/storewrap/gosdk", "/storewrap/mcpgo"}
	modules  = []string{"", "/storewrap/gosdk", "/storewrap/mcpgo"}
)

// A server is a user's module before it imports mcpdiag.
type server struct {
	goVersion string
	packages  []string // each with its version
}

var (
	typical = server{"1.24.0", []string{
		"github.com/mark3labs/mcp-go/server@v0.45.0",
		"github.com/modelcontextprotocol/go-sdk/mcp@v1.4.0",
		"github.com/redis/go-redis/v9@v9.17.0",
		"github.com/alexedwards/scs/v2@v2.8.0",
		"github.com/gorilla/sessions@v1.2.2",
		"go.opentelemetry.io/otel/sdk/trace@v1.28.0",
		"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp@v1.28.0",
	}}
	oldest = server{"1.23", []string{
		"github.com/mark3labs/mcp-go/server@v0.32.0",
		"github.com/redis/go-redis/v9@v9.0.5",
		"github.com/alexedwards/scs/v2@v2.5.0",
		"github.com/gorilla/sessions@v1.2.0",
		"go.opentelemetry.io/otel/sdk/trace@v1.25.0",
	}}
)

func TestImporting(t *testing.T) {
	m := newMachine(t)
	// These are the two ways in docs/importing.md.
	fromClone := func(t *testing.T, dir string, modules []string) {
		for _, module := range modules {
			m.run(t, dir, "go", "mod", "edit", "-replace", mcpdiag+module+"="+m.clone+module)
		}
	}
	fromGit := func(t *testing.T, dir string, modules []string) {
		get := []string{"go", "get"}
		for _, module := range modules {
			get = append(get, mcpdiag+module+"@main")
		}
		m.run(t, dir, get...)
	}
	for name, c := range map[string]struct {
		server
		get              func(t *testing.T, dir string, modules []string)
		modules, imports []string
	}{
		"the core, from a clone":      {typical, fromClone, modules[:1], core},
		"the core, in the oldest":     {oldest, fromGit, modules[:1], core},
		"every adapter, from a clone": {typical, fromClone, modules, slices.Concat(core, adapters)},
		"every adapter, from git":     {typical, fromGit, modules, slices.Concat(core, adapters)},
	} {
		t.Run(name, func(t *testing.T) {
			dir := c.create(t, m)
			before := m.versions(t, dir)

			c.get(t, dir, c.modules)
			writeImports(t, filepath.Join(dir, "diagnosed.go"), mcpdiag, c.imports)
			m.run(t, dir, "go", "mod", "tidy")
			m.run(t, dir, "go", "build", "./...")

			after := m.versions(t, dir)
			for _, module := range slices.Sorted(maps.Keys(before)) {
				if after[module] != before[module] && !mayMove[module] {
					t.Errorf("%s moved from %s to %s", module, before[module], after[module])
				}
			}
		})
	}

	t.Run("go install", func(t *testing.T) {
		m.run(t, t.TempDir(), "go", "install", mcpdiag+"/cmd/mcpdiag@main")
		out, err := exec.Command(filepath.Join(m.bin, "mcpdiag"), "demo").CombinedOutput()
		if err != nil || !strings.Contains(string(out), "stale-read") {
			t.Errorf("%v: %s", err, out)
		}
	})
}

// mayMove holds the modules that importing may raise, for the hash function
// and the JSON decoder.
var mayMove = map[string]bool{"golang.org/x/sys": true, "github.com/segmentio/asm": true}

// create writes the server's module, and returns its directory.
func (s server) create(t *testing.T, m *machine) string {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module example.com/server\n\ngo "+s.goVersion+"\n")
	var imports []string
	for _, pinned := range s.packages {
		path, _, _ := strings.Cut(pinned, "@")
		imports = append(imports, path)
	}
	writeImports(t, filepath.Join(dir, "server.go"), "", imports)
	m.run(t, dir, append([]string{"go", "get"}, s.packages...)...)
	m.run(t, dir, "go", "mod", "tidy")
	return dir
}

func writeImports(t *testing.T, file, prefix string, paths []string) {
	source := "package server\n"
	for _, path := range paths {
		source += "import _ \"" + prefix + path + "\"\n"
	}
	write(t, file, source)
}
