package probe

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var (
	notInVariable = regexp.MustCompile(`\W`)
	plainWords    = regexp.MustCompile(`^([a-z]{0,12}|v\d)([-_.][a-z]{1,12}){0,2}$`)
)

// maskedPath hides the segments that are not plain words, as hosted servers put tokens there.
func maskedPath(u *url.URL) string {
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if !plainWords.MatchString(segment) {
			segments[i] = "***"
		}
	}
	return strings.Join(segments, "/")
}

// The places in a request's body that the shell fills in. JSON cannot hold these bytes.
const (
	idPlace   = "\x00"
	argsPlace = "\x01"
)

// script is shell commands in the making. Whatever may be secret is left to a
// variable: header values, the tool's arguments, and a URL that is more than a
// host and plain words.
type script struct{ variables []string }

// variable returns a shell word that expands to the variable for name.
func (s *script) variable(name string) string {
	name = strings.ToUpper(notInVariable.ReplaceAllString(name, "_"))
	name = "MCP_" + strings.TrimPrefix(name, "MCP_")
	if !slices.Contains(s.variables, name) {
		s.variables = append(s.variables, name)
	}
	return `"$` + name + `"`
}

func (s *script) url(target *url.URL, hasPassword bool) string {
	plain := target.Scheme + "://" + target.Host + maskedPath(target)
	if hasPassword || plain != target.String() {
		return s.variable("URL")
	}
	return shellescape.Quote(plain)
}

// headers returns curl's options for the fields of h that are not in except.
// The values of those in secret are left to variables.
func (s *script) headers(h, except, secret http.Header) string {
	var text string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		switch {
		case except[name] != nil:
		case secret[name] != nil:
			text += " -H " + shellescape.Quote(name+": ") + s.variable(name)
		default:
			text += " -H " + shellescape.Quote(name+": "+h.Get(name))
		}
	}
	return text
}

// body returns a request's body as one shell word, with id in its idPlace.
func (s *script) body(text, id string) string {
	if before, after, found := strings.Cut(text, idPlace); found {
		return shellescape.Quote(before) + id + s.body(after, id)
	}
	if before, after, found := strings.Cut(text, argsPlace); found {
		return shellescape.Quote(before) + s.variable("ARGS") + s.body(after, id)
	}
	return shellescape.Quote(text)
}

// reproduce returns shell commands that repeat a failed request.
func (c *client) reproduce(r *Record) string {
	target := c.target
	if r.Status/100 == 3 {
		target = c.given
	}
	var (
		b  strings.Builder
		sh script
	)
	command := "curl -si " + sh.url(target, c.given.User != nil) + sh.headers(c.Header, nil, c.Header)
	s := &session{revision: cmp.Or(c.negotiated, c.revision)}
	if r.Method == discover.method && r.Status/100 != 3 || r.Session == 0 && c.Revision == "" && c.records[0].Method == discover.method && c.records[0].Outcome == diag.OK {
		s.revision = wire.Sessionless
	}
	common := c.mcpHeader(&session{}, initialize)
	fmt.Fprintf(&b, "mcp() { %s%s \"$@\"; }\n", command, sh.headers(common, nil, nil))
	curl := func(m *message, id string) string {
		body := string(m.encode(idPlace, s.revision, ""))
		// The fields of toolHeader repeat some of the arguments.
		return "mcp" + sh.headers(c.mcpHeader(s, m), common, c.toolHeader) + " -d " + sh.body(body, id)
	}

	m := &message{method: r.Method}
	switch {
	case r.Method == "tools/call" && len(c.Args) > 0:
		m = toolCall(c.Tool, argsPlace)
	case r.Method == "tools/call":
		m = c.callTool()
	case r.Status/100 == 3:
		m = initialize
	case r.Method == "" || r.Method == initialized.method:
		m = listTools
	}
	withSession := ""
	if s.revision != wire.Sessionless && m.method != initialize.method {
		if r.Session != 0 {
			withSession = ` -H "Mcp-Session-Id: $sid"`
		}
		fmt.Fprintf(&b, "sid=$(%s | tr -d '\\r' | awk 'tolower($1)==\"mcp-session-id:\" {print $2}')\n", curl(initialize, "0"))
		fmt.Fprintf(&b, "%s%s >/dev/null\n", curl(initialized, ""), withSession)
	}
	end := "; done"
	if r.Step == diag.Parallel || r.Concurrency > 1 {
		end = " & done; wait"
	}
	fmt.Fprintf(&b, "for i in $(seq 30); do %s%s | grep -aiE '^(HTTP/|location:|x-mcp-diag:)|\"id\"' | cut -c1-120%s\n", curl(m, `"$i"`), withSession, end)
	if len(sh.variables) == 0 {
		return b.String()
	}
	return fmt.Sprintf("# set %s first\n%s", strings.Join(sh.variables, ", "), &b)
}
