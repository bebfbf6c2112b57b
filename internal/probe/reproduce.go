package probe

import (
	"bytes"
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

// reproduce returns shell commands that repeat a failed request. Whatever may
// be secret is left to a variable: header values, and a URL with a query, a password
// or what may be a token in its path.
func (c *client) reproduce(r *Record) string {
	target := c.target
	if r.Status/100 == 3 {
		target = c.given
	}
	var b strings.Builder
	command := "curl -si " + shellescape.Quote(target.String())
	var variables []string
	if c.given.User != nil || target.RawQuery != "" || maskedPath(target) != target.EscapedPath() {
		command, variables = `curl -si "$MCP_URL"`, []string{"MCP_URL"}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Header)) {
		variable := "MCP_" + strings.ToUpper(notInVariable.ReplaceAllString(name, "_"))
		command, variables = command+" -H "+shellescape.Quote(name+": ")+`"$`+variable+`"`, append(variables, variable)
	}
	if len(variables) > 0 {
		fmt.Fprintf(&b, "# set %s first\n", strings.Join(variables, ", "))
	}
	s := &session{revision: cmp.Or(c.negotiated, c.revision)}
	if r.Method == discover.method && r.Status/100 != 3 || r.Session == 0 && c.Revision == "" && c.records[0].Method == discover.method && c.records[0].Outcome == diag.OK {
		s.revision = wire.Sessionless
	}
	common := c.mcpHeader(&session{}, initialize)
	fmt.Fprintf(&b, "mcp() { %s%s \"$@\"; }\n", command, curlHeaders(common, nil))
	curl := func(m *message, id string) string {
		before, after, _ := bytes.Cut(m.encode("\x00", s.revision, ""), []byte{0})
		body := shellescape.Quote(string(before))
		if len(after) > 0 {
			body += id + shellescape.Quote(string(after))
		}
		return "mcp" + curlHeaders(c.mcpHeader(s, m), common) + " -d " + body
	}

	m := &message{method: r.Method}
	switch {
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
	return b.String()
}

func curlHeaders(h, except http.Header) string {
	var text string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if except[name] == nil {
			text += " -H " + shellescape.Quote(name+": "+h.Get(name))
		}
	}
	return text
}
