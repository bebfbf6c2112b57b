package dropins

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

const (
	root     = "../../.."
	patience = time.Minute
)

// A stack is a kind of server that runs a drop-in.
type stack string

const (
	php     stack = "php"
	fastMCP stack = "fastmcp"
	sdk     stack = "sdk"      // the official Python SDK, which answers with event streams
	sdkJSON stack = "sdk-json" // the same, answering with JSON
)

func each(t *testing.T, stacks []stack, test func(*testing.T, stack)) {
	t.Parallel()
	for _, s := range stacks {
		t.Run(string(s), func(t *testing.T) {
			t.Parallel()
			s.require(t)
			test(t, s)
		})
	}
}

var (
	python = cmp.Or(os.Getenv("MCPDIAG_TEST_PYTHON"), "python3")

	findPHP = sync.OnceValue(exec.Command("php", "-r",
		`require "Nyholm/Psr7/autoload.php"; require "Symfony/Component/Uid/autoload.php"; new Redis();`).Run)
	findPython = sync.OnceValue(exec.Command(python, "-c", "import fastmcp, mcp.server.fastmcp, redis.asyncio, uvicorn").Run)
)

func (s stack) require(t *testing.T) {
	find := findPython
	if s == php {
		find = findPHP
	}
	testenv.Require(t, fmt.Sprintf("what %s needs", s), find())
}

// setup is how a server is configured.
type setup struct {
	primary, replica *redistest.Server
	collector        string
	lock             string // the lock's options as JSON, or empty for no lock
	buffer           bool
	hidePrimary      bool // the Python drop-in gets one client, which sends reads to the replica
}

const (
	defaultLock = "{}"
	token       = "the-operator's-token"
)

// start runs a server until the test ends, and returns its endpoint.
func (s stack) start(t *testing.T, c setup) string {
	dir := t.TempDir()
	env := []string{"TMPDIR=" + dir, "PRIMARY=" + c.primary.Addr, "LOCK=" + c.lock, "MCPDIAG_COLLECTOR=" + c.collector, "MCPDIAG_TOKEN=" + token, "MCPDIAG_SECRET="}
	if c.replica != nil {
		env = append(env, "REPLICA="+c.replica.Addr)
	}
	if c.buffer {
		env = append(env, "BUFFER=1")
	}
	if c.hidePrimary {
		env = append(env, "HIDE_PRIMARY=1")
	}
	if s != php {
		copyInto(t, dir, root+"/examples/python/mcpdiag.py", "testdata/server.py")
		return listen(t, dir, env, python, "server.py", string(s)) + "/mcp"
	}

	// As under PHP-FPM, each request goes to a worker that is idle.
	copyInto(t, dir, root+"/examples/php/mcpdiag.php", "testdata/server.php", "testdata/sdk.php")
	const workers = 6
	idle := make(chan http.Handler, workers)
	for range workers {
		target, err := url.Parse(listen(t, dir, env, "php", "-q", "-d", "display_errors=0", "-d", "error_log=/dev/stderr", "-d", "output_buffering=0", "-S", "127.0.0.1:0", "server.php"))
		if err != nil {
			t.Fatal(err)
		}
		worker := httputil.NewSingleHostReverseProxy(target)
		worker.ErrorLog = log.New(io.Discard, "", 0)
		idle <- worker
	}
	pool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A worker may answer before the proxy has seen the end of the request.
		_ = http.NewResponseController(w).EnableFullDuplex()
		worker := <-idle
		defer func() { idle <- worker }()
		worker.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		pool.CloseClientConnections()
		pool.Close()
	})
	return pool.URL + "/mcp"
}

func copyInto(t *testing.T, dir string, files ...string) {
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(file)), data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

var loopbackURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// listen runs a program until the test ends, and returns the URL that it prints.
func listen(t *testing.T, dir string, env []string, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	found := make(chan string, 1)
	go func() {
		defer close(found)
		announced := false
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			fmt.Fprintln(&output, lines.Text())
			if address := loopbackURL.FindString(lines.Text()); address != "" && !announced {
				found <- address
				announced = true
			}
		}
	}()
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() {
		kill()
		<-found
		_ = cmd.Wait()
		if text := output.String(); t.Failed() {
			t.Logf("%s printed:\n%s", program, text[max(0, len(text)-2000):])
		}
	})
	defer time.AfterFunc(patience, kill).Stop()
	address, ok := <-found
	if !ok {
		t.Fatalf("%s did not start", program)
	}
	return address
}

// laggingReplica starts a replica that gets the primary's writes only when a client waits for it with WAIT.
func laggingReplica(t *testing.T, primary *redistest.Server) *redistest.Server {
	var lags atomic.Bool
	replica := redistest.StartReplica(t, redistest.Relay(t, primary, func(replica io.Writer, output io.Reader) {
		_, _ = io.Copy(&laggingLink{replica: replica, lags: &lags}, output)
	}))
	lags.Store(true)
	return replica
}

type laggingLink struct {
	replica io.Writer
	lags    *atomic.Bool
	held    bytes.Buffer
}

func (l *laggingLink) Write(p []byte) (int, error) {
	const askForAck = "GETACK\r\n$1\r\n*\r\n" // what WAIT makes a primary send
	l.held.Write(p)
	n := l.held.Len()
	if l.lags.Load() {
		at := bytes.LastIndex(l.held.Bytes(), []byte(askForAck))
		if at < 0 {
			return len(p), nil
		}
		n = at + len(askForAck)
	}
	_, err := l.replica.Write(l.held.Next(n))
	return len(p), err
}
