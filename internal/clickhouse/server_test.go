package clickhouse_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/clickhouse"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse/clickhousetest"
	"github.com/mcpdiag/mcpdiag/internal/simulate"
)

const secret = "s3cr3t-word"

func withLogin(address, user, password string) string {
	return strings.Replace(address, "//", "//"+url.UserPassword(user, password).String()+"@", 1)
}

// checkError wants an error with some words, and without the secret.
func checkError(t *testing.T, request clickhouse.Request, words string) {
	t.Helper()
	if request.Window == (clickhouse.Window{}) {
		request.Window = always
	}
	_, err := clickhouse.Read(context.Background(), request)
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("error %q, want one with %q and no secret", err, words)
	}
}

func TestWithEngine(t *testing.T) {
	engine := clickhousetest.Start(t)
	const service = "o'brien\\\t{x:String} é"
	tr := newTraffic(1)
	tr.sessions(1, 10)
	tr.staleSession(20)
	rows := clickhousetest.Rows(&tr.History, false)
	engine.Insert(t, service, rows)

	t.Run("a user who may change nothing, and odd names", func(t *testing.T) {
		engine.Exec(t, "CREATE DATABASE `my-otel`")
		engine.Exec(t, "CREATE VIEW `my-otel`.`all spans` AS SELECT * FROM default.otel_traces")
		t.Setenv("CLICKHOUSE_USER", clickhousetest.ReadOnlyUser)
		t.Setenv("CLICKHOUSE_PASSWORD", clickhousetest.ReadOnlyPassword)
		result := read(t, clickhouse.Request{URL: engine.URL + "?database=my-otel", Table: "all spans", Service: service})
		if result.Spans != len(rows) {
			t.Errorf("%d spans, want %d", result.Spans, len(rows))
		}
	})

	t.Run("errors", func(t *testing.T) {
		engine.Exec(t, "CREATE VIEW as_json AS SELECT '{}'::JSON AS SpanAttributes")
		reader := withLogin(engine.URL, clickhousetest.ReadOnlyUser, clickhousetest.ReadOnlyPassword)
		for words, request := range map[string]clickhouse.Request{
			"the login was refused":            {URL: withLogin(engine.URL, secret, secret)},
			"check the user and the password":  {URL: engine.URL + "?user=default&password=" + secret},
			"the table does not exist":         {URL: reader, Table: "otel_traces; DROP TABLE otel_traces"},
			"the database does not exist":      {URL: reader, Database: "absent"},
			`no span of the service "' OR 1"`:  {URL: reader, Service: "' OR 1"},
			"its latest began at 2027-01-15 0": {URL: reader, Service: service, Window: clickhouse.Window{To: simulate.Epoch}},
			"read_overflow_mode could cut":     {URL: withLogin(engine.URL, "hasty", "")},
			"is not a Map":                     {URL: engine.URL, Table: "as_json"},
		} {
			checkError(t, request, words)
		}
	})

	// These stand between mcpdiag and the engine, and spoil the reply that holds the spans.
	target, _ := url.Parse(engine.URL)
	const failure = "Code: 241. DB::Exception: Memory limit exceeded for " + secret + ". (MEMORY_LIMIT_EXCEEDED)"
	for name, spoil := range map[string]struct {
		tail, words string
		hangUp      bool
	}{
		"an error as text":       {failure + "\n", "Memory limit exceeded for ***", false},
		"an error inside a row":  {`{"TraceId":"ab` + failure + "\n", "Memory limit exceeded", false},
		"an error as a row":      {`{"exception": "` + failure + `"}` + "\n", "Memory limit exceeded", false},
		"an error in a block":    {"\r\n__exception__\r\nabcdefgh\r\n" + failure + "\n90 abcdefgh\r\n__exception__\r\n", "Memory limit exceeded", true},
		"a cut between two rows": {"", "the reply broke off", true},
		"a cut inside a row":     {`{"TraceId":"ab`, "the reply broke off", true},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := httputil.NewSingleHostReverseProxy(target)
			between := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if r.URL.RawQuery != "" && r.URL.Query().Get("readonly") != "2" || strings.Contains(string(body), secret) {
					t.Errorf("a query was sent with %q", r.URL.RawQuery)
				}
				if !strings.Contains(string(body), "utc AS Timestamp") {
					r.Body = io.NopCloser(strings.NewReader(string(body)))
					r.Header.Del("Authorization")
					proxy.ServeHTTP(w, r)
					return
				}
				fmt.Fprint(w, string(clickhousetest.Export(service, rows[:3])), spoil.tail)
				if spoil.hangUp {
					w.(http.Flusher).Flush()
					panic(http.ErrAbortHandler)
				}
			}))
			defer between.Close()
			checkError(t, clickhouse.Request{URL: withLogin(between.URL, "me", secret), Service: service}, spoil.words)
		})
	}
}

func TestOtherServers(t *testing.T) {
	var followed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/elsewhere?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
		case "/elsewhere":
			followed.Store(true)
		case "/echo":
			http.Error(w, "Code: 1. DB::Exception: \x1b[2J"+r.URL.RawQuery, http.StatusBadRequest)
		case "/page":
			fmt.Fprintln(w, "<html>", r.URL.RawQuery)
		}
	}))
	defer other.Close()
	for address, words := range map[string]string{
		other.URL + "/moved?token=" + secret:                   "redirect",
		other.URL + "/echo?token=" + secret:                    "code 1:  [2Jtoken=***",
		other.URL + "/page?token=" + secret:                    "not from ClickHouse",
		other.URL + "/empty":                                   "not from ClickHouse",
		"https" + other.URL[len("http"):] + "?token=" + secret: "HTTP response to HTTPS client",
		"tcp://me:" + secret + "@127.0.0.1":                    "needs the URL",
		"http://me:" + secret + "/x@127.0.0.1":                 "needs the URL",
		other.URL + "/" + secret + "@127.0.0.1":                "percent-encoded",
		other.URL + "?password=%" + secret:                     "malformed query string",
	} {
		checkError(t, clickhouse.Request{URL: address}, words)
	}
	if followed.Load() {
		t.Error("a redirect was followed")
	}
}
