// Package realtest starts real software for tests: nginx, and servers on the
// TypeScript and Python SDKs. A test that lacks its program is skipped, unless
// CI is true. The script .ci/run installs them all.
package realtest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

const patience = time.Minute

// Node runs a script that may import the packages of typescript/package.json,
// until the test ends. The script listens on 127.0.0.1 and prints its port as
// its first line. Node returns the URL of its path /mcp.
func Node(t *testing.T, script string, args ...string) string {
	t.Helper()
	return serve(t, NodeCommand(t, script, args...))
}

// NodeCommand returns the command that runs such a script, for one that is not a server.
func NodeCommand(t *testing.T, script string, args ...string) *exec.Cmd {
	t.Helper()
	cache, _ := os.UserCacheDir()
	modules := filepath.Join(cmp.Or(os.Getenv("MCPDIAG_TEST_TYPESCRIPT"), filepath.Join(cache, "mcpdiag", "typescript")), "node_modules")
	_, err := os.Stat(filepath.Join(modules, "@modelcontextprotocol", "sdk"))
	testenv.Require(t, "the TypeScript SDK", err)
	node := testenv.Program(t, "node")

	// Node looks for packages beside the script.
	dir := t.TempDir()
	source, err := os.ReadFile(script)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "main.mjs"), source, 0o600))
	must(t, os.Symlink(modules, filepath.Join(dir, "node_modules")))
	return exec.CommandContext(t.Context(), node, append([]string{filepath.Join(dir, "main.mjs")}, args...)...)
}

// Python is like [Node], for a script that may import mcp, fastmcp and uvicorn.
func Python(t *testing.T, script string, args ...string) string {
	t.Helper()
	python := cmp.Or(os.Getenv("MCPDIAG_TEST_PYTHON"), "python3")
	const finds = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ['mcp', 'fastmcp', 'uvicorn'])))"
	testenv.Require(t, "the Python SDK", exec.CommandContext(t.Context(), python, "-c", finds).Run())
	return serve(t, exec.CommandContext(t.Context(), python, append([]string{script}, args...)...))
}

const nginxConfig = `daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  %s
  server { listen %s; location / { proxy_pass http://%s; %s } }
}`

// Nginx puts nginx in front of an endpoint until the test ends, and returns the
// new endpoint. The directives go beside proxy_pass, and all else is nginx's default.
func Nginx(t *testing.T, endpoint, directives string) string {
	t.Helper()
	return startNginx(t, "", hostOf(endpoint), directives)
}

// NginxPool is like [Nginx] for several endpoints, which it takes in turn.
func NginxPool(t *testing.T, endpoints []string, directives string) string {
	t.Helper()
	var servers string
	for _, endpoint := range endpoints {
		servers += "server " + hostOf(endpoint) + "; "
	}
	return startNginx(t, "upstream pool { "+servers+"}", "pool", directives)
}

func hostOf(endpoint string) string {
	return strings.TrimSuffix(strings.TrimPrefix(endpoint, "http://"), "/mcp")
}

func startNginx(t *testing.T, upstream, target, directives string) string {
	t.Helper()
	nginx := testenv.Program(t, "nginx", "/usr/sbin/nginx")
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	config := fmt.Sprintf(nginxConfig, upstream, address, target, directives)
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	start(t, exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	testenv.Await(t, "nginx", func() bool {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // nginx writes this file once it listens
		return err == nil
	})
	return "http://" + address + "/mcp"
}

// serve starts a server, and waits until it prints its port.
func serve(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	start(t, cmd)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { stdout.Close() })()
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	port, err := strconv.Atoi(strings.TrimSpace(line))
	if err != nil {
		t.Fatalf("%s printed %q in place of its port", cmd, line)
	}
	go io.Copy(io.Discard, stdout) //nolint:errcheck // it ends with the server
	return fmt.Sprintf("http://127.0.0.1:%d/mcp", port)
}

// start runs a command that ends with the test, and shows its errors if the test fails.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it was killed
		if t.Failed() {
			t.Logf("%s:\n%.2000s", cmd, &stderr)
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
