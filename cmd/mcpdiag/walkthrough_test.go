//go:build unix

package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// These tests follow a page as its reader would. They run each sh block. A text
// block shows the output of the step before it, in the way that [missingLine] describes.
// A command must exit with status 0, or with 1 if its output is shown to begin with FAULT.
//
// A server keeps running. Two comments, which readers do not see, guide the tests:
//
//	<!-- Ctrl-C: mcpdiag demo -->   stops the server whose command begins like that
//	<!-- not run: REASON -->        skips the next block

func TestTutorial(t *testing.T) {
	t.Parallel()
	newReader(t).follow("docs/tutorial.md")
}

func TestREADME(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	// The README takes it that its reader has a server, and some traces.
	r.run("mcpdiag demo pool --cured --listen 127.0.0.1:8080", 0)
	for _, file := range []string{"traces.jsonl", "before.jsonl", "after.jsonl"} {
		r.run("mcpdiag probe http://localhost:8080/mcp --calls 40 --save "+file, 0)
	}
	r.follow("README.md")
}

func TestMissingLine(t *testing.T) {
	const output = "FAULT  stale-read: 17 of 200\n  trace 5d46805e28c5, and a line\n  that wraps\nfailed 10 of 40"
	for shown, missing := range map[string]string{
		"FAULT stale-read: 65 of 200\n...\nfailed 3 of 40": "",
		"trace 0a1b2c3d4e5f, and a line that wraps":        "",
		"FAULT ... 200":                "",
		"FAULT lost-update":            "FAULT lost-update",
		"failed 0 of 40":               "failed 0 of 40",
		"failed 10 of 40\nstale-read:": "stale-read:",
	} {
		got := missingLine(shown, output)
		if got != missing {
			t.Errorf("%q: got %q as missing, want %q", shown, got, missing)
		}
	}
}

// reader types commands into terminals that share one folder.
type reader struct {
	t       *testing.T
	dir     string
	servers []*terminal
	ports   map[string]string // the real port behind each one that the page names
}

func newReader(t *testing.T) *reader {
	return &reader{t: t, dir: t.TempDir(), ports: map[string]string{}}
}

var pagePart = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```|^<!-- (Ctrl-C|not run): (.*?) -->")

func (r *reader) follow(page string) {
	text, err := os.ReadFile(filepath.Join(projectRoot, page))
	if err != nil {
		r.t.Fatal(err)
	}
	parts, checked := pagePart.FindAllStringSubmatch(string(text), -1), 0
	for i := 0; i < len(parts); i++ {
		kind, body := parts[i][1]+parts[i][3], parts[i][2]+parts[i][4]
		var shown, output string
		if i+1 < len(parts) && parts[i+1][1] == "text" {
			shown = parts[i+1][2]
		}
		switch kind {
		case "not run":
			i++
			continue
		case "Ctrl-C":
			output = r.interrupt(body)
		case "sh":
			output = r.runBlock(body, shown)
		default:
			continue
		}
		line := missingLine(r.withRealPorts(shown), output)
		if line != "" {
			r.t.Errorf("%s shows the line\n%s\nafter\n%s\nbut the output is\n%s", page, line, body, output)
		}
		checked += len(shown)
	}
	if checked == 0 {
		r.t.Errorf("%s shows no output to check", page)
	}
}

var shellComment = regexp.MustCompile(`(^|\s)#.*`)

func (r *reader) runBlock(block, shown string) (output string) {
	status := 0
	if strings.HasPrefix(shown, "FAULT") {
		status = 1
	}
	for _, line := range strings.Split(strings.ReplaceAll(block, "\\\n", " "), "\n") {
		command := strings.TrimSpace(shellComment.ReplaceAllString(line, ""))
		if command != "" && !strings.HasPrefix(command, "go test") { // that would run this test again
			output += r.run(command, status)
		}
	}
	return output
}

var (
	localPort  = regexp.MustCompile(`(?:localhost|127\.0\.0\.1):(\d+)`)
	localURL   = regexp.MustCompile(`://` + localPort.String())
	servedPort = regexp.MustCompile(`http://127\.0\.0\.1:(\d+)`)
	listenFlag = regexp.MustCompile(`--listen \S*:(\d+)`)
)

// listensOn returns the port that a command would serve on, or nothing if it is no server.
func listensOn(command string) string {
	flag := listenFlag.FindStringSubmatch(command)
	switch {
	case flag != nil:
		return flag[1]
	case strings.HasPrefix(command, "mcpdiag proxy"):
		return "8808"
	case strings.HasPrefix(command, "mcpdiag collect"):
		return "4318"
	}
	return ""
}

// withRealPorts points a text at the test's servers. Any other port becomes 0, on which nothing listens.
func (r *reader) withRealPorts(text string) string {
	return localPort.ReplaceAllStringFunc(text, func(address string) string {
		_, port, _ := strings.Cut(address, ":")
		return "127.0.0.1:" + cmp.Or(r.ports[port], "0")
	})
}

// run returns a command's output. It waits until the command ends, or until a server has printed its address.
func (r *reader) run(command string, status int) string {
	if strings.Count(command, "://") != len(localURL.FindAllString(command, -1)) {
		r.t.Fatalf("%s names another host; mark its block as not run", command)
	}
	port := listensOn(command)
	if port == "" {
		term := r.open(r.withRealPorts(command))
		<-term.done
		if term.process.ProcessState.ExitCode() != status {
			r.t.Fatalf("%s: %v, want status %d\n%s", command, term.process.ProcessState, status, term.output())
		}
		return term.output()
	}
	term := r.open(r.withRealPorts(command) + " --listen 127.0.0.1:0")
	for !servedPort.MatchString(term.output()) {
		select {
		case <-term.done:
			r.t.Fatalf("%s did not start\n%s", command, term.output())
		case <-time.After(10 * time.Millisecond):
		}
	}
	r.servers, r.ports[port] = append(r.servers, term), servedPort.FindStringSubmatch(term.output())[1]
	return term.output()
}

// interrupt presses Ctrl-C in the terminal of a server, and returns all of its output.
func (r *reader) interrupt(command string) string {
	for _, term := range r.servers {
		if strings.HasPrefix(term.command, command) && term.process.Process.Signal(os.Interrupt) == nil {
			<-term.done
			return term.output()
		}
	}
	r.t.Fatalf("%s is not running", command)
	return ""
}

// terminal is one command, with its standard output and error in a file.
type terminal struct {
	command string
	process *exec.Cmd
	log     string
	done    chan struct{}
}

func (r *reader) open(command string) *terminal {
	log, err := os.Create(filepath.Join(r.t.TempDir(), "output"))
	if err != nil {
		r.t.Fatal(err)
	}
	defer log.Close()
	process := exec.Command("sh", "-c", "exec "+command)
	process.Dir, process.Stdout, process.Stderr = r.dir, log, log
	if strings.HasPrefix(command, "go ") {
		process.Dir, process.Env = projectRoot, append(os.Environ(), "GOBIN="+r.dir)
	}
	if err := process.Start(); err != nil {
		r.t.Fatal(err)
	}
	term := &terminal{command, process, log.Name(), make(chan struct{})}
	go func() {
		_ = process.Wait() // callers look at the exit status
		close(term.done)
	}()
	r.t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended
		<-term.done
	})
	return term
}

func (term *terminal) output() string {
	text, _ := os.ReadFile(term.log)
	return string(text)
}

// varying is what differs from run to run: an id, a number or the letter of a request.
// Three dots stand for text that is left out.
var varying = regexp.MustCompile(`\b[0-9a-f]{8,}\b|\b[AB]\b|\d+(\.\d+)*|\.\.\.`)

// missingLine returns the first of the lines shown that the output lacks, or nothing. The lines
// must come in order. Spacing does not matter, and any id or number may differ, except that 0 is 0.
func missingLine(shown, output string) string {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	rest := squeeze(output)
	for _, line := range strings.Split(shown, "\n") {
		found := linePattern(squeeze(line)).FindStringIndex(rest)
		if found == nil {
			return line
		}
		rest = rest[found[1]:]
	}
	return ""
}

func linePattern(line string) *regexp.Regexp {
	fixed := varying.Split(line, -1)
	pattern := ""
	for i, part := range varying.FindAllString(line, -1) {
		pattern += regexp.QuoteMeta(fixed[i])
		switch part {
		case "...":
			pattern += ".*?"
		case "0":
			pattern += `\b0`
		case "A", "B":
			pattern += "[AB]"
		default:
			pattern += "[0-9a-f.]+"
		}
	}
	return regexp.MustCompile(pattern + regexp.QuoteMeta(fixed[len(fixed)-1]))
}
