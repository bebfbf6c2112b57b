package dropins

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

func pseudonym(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func TestHeader(t *testing.T) {
	each(t, []stack{php, fastMCP}, func(t *testing.T, s stack) {
		primary := redistest.Start(t)
		endpoint := s.start(t, setup{primary: primary})
		c, other := connect(t, endpoint), connect(t, endpoint)
		other.want("add", "1")

		// With no option, the store gets the program's calls and no others.
		admin := primary.Client(t)
		admin.ConfigResetStat(t.Context())
		r := c.want("add", "1")
		want := map[stack]string{
			php:     `^exists\(id\) read\(id\)=\d+B write\(id\)=\d+B read\(id\)=\d+B write\(id\)=\d+B$`,
			fastMCP: `^read\(id\)\[miss\] write\(id\)=29B read\(id\)=29B$`,
		}[s]
		if !regexp.MustCompile(want).MatchString(r.calls()) || len(r.header.Get("X-Mcp-Diag-Instance")) != 8 {
			t.Errorf("%+v", r)
		}
		if stats := admin.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_get:calls=2,") || strings.Contains(stats, "eval") {
			t.Error(stats)
		}

		peek := fmt.Sprintf(`{"session":%q}`, other.session())
		for sent, showsAll := range map[string]bool{"": false, "wrong": false, token: true} {
			r := c.with("X-Mcp-Diag-Token", sent).post(c.toolCall("peek", peek))
			if !r.says("found") || !strings.Contains(r.calls(), "(id)") || strings.Contains(r.calls(), "(k1)") != showsAll || strings.Contains(r.calls(), "more") {
				t.Errorf("with the token %q: %+v", sent, r)
			}
		}

		line := c.want("chatter", "done").calls()
		if len(line) > 1024 || !regexp.MustCompile(`-more .*read\(id\)=\d+B write\(id\)=2B read\(id\)=\d+B\[stale\] \+\d+-more `).MatchString(line) {
			t.Errorf("a long line of %d bytes: %s", len(line), line)
		}

		c.endpoint += "/elsewhere"
		if r := c.with("Mcp-Session-Id", "").post("{}"); r.status == 0 || r.header.Get("X-Mcp-Diag-Instance") != "" {
			t.Errorf("on another route: %+v", r)
		}
	})
}

func TestSpansHoldNoSecrets(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		collector := collect(t)
		endpoint := s.start(t, setup{primary: redistest.Start(t), collector: collector.url, lock: defaultLock})
		c, other := connect(t, endpoint), connect(t, endpoint)
		c.want("add", "1")
		c.post(c.toolCall("peek", fmt.Sprintf(`{"session":%q}`, other.session())))
		c.call("throw")
		const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
		c.post(c.request("ping", `{"_meta":{"traceparent":"00-`+trace+`-00f067aa0ba902b7-01"}}`))
		c.with("Mcp-Session-Id", "7d444840-9dc0-41d1-b245-5ffdce74fad2").call("add")
		// Odd input must cost neither a request nor a batch.
		for _, body := range []string{"", "[[", "7", `{"jsonrpc":"2.0","id":{},"method":[],"params":3,"error":"x","result":"x"}`, `{"jsonrpc":"2.0","id":"\ud800","method":"` + strings.Repeat("é", 200) + `"}`} {
			if r := c.with("Mcp-Session-Id", "user:\xff").post(body); r.status/100 != 4 {
				t.Errorf("%s: %+v", body, r)
			}
		}

		spans := collector.spans(t, c)
		for _, secret := range []string{c.session(), other.session(), "session:", "private-value", "otp:user", pseudonym("otp:user:734112"), token} {
			if bytes.Contains(spans, []byte(secret)) {
				t.Errorf("the spans hold %q", secret)
			}
		}
		for _, text := range []string{pseudonym(c.session()), trace, `"mcpdiag.ttl_ms"`, `"3600000"`, `"error.type"`, `"session-not-found"`} {
			if !bytes.Contains(spans, []byte(text)) {
				t.Errorf("the spans lack %s", text)
			}
		}
		if got := run(t, "analyze", collector.file).Summary; got.Missing != 0 {
			t.Errorf("%+v", got)
		}
	})
}

func TestCollectorThatIsDown(t *testing.T) {
	each(t, []stack{php, sdk}, func(t *testing.T, s stack) {
		// This one never answers, and later it refuses connections.
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
		c := connect(t, s.start(t, setup{primary: redistest.Start(t), collector: "http://" + silent.Addr().String()}))
		// A wait of a second for each would outlast the client's patience.
		for i := 1; i <= 300 && !t.Failed(); i++ {
			if i == 250 {
				_ = silent.Close()
			}
			if r := c.want("add", strconv.Itoa(i)); r.status != http.StatusOK {
				t.Errorf("%+v", r)
			}
		}
	})
}
