package clickhouse

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
	"github.com/mcpdiag/mcpdiag/internal/parse"
)

// What one query may take, unless the user's profile has a limit of its own.
const (
	maxQueryTime   = 10 * time.Minute
	maxQueryMemory = 8 << 30
)

// server is ClickHouse's HTTP interface.
type server struct {
	endpoint       url.URL // without credentials
	user, password string
	database       string // as the URL names it
	options        url.Values
	secrets        []string // that no error may quote, the longest first
	client         *http.Client
}

func newServer(address string) (*server, error) {
	endpoint, ok := parse.HTTPURL(address)
	// An "@" past the host means that a password held a "/", "?" or "#", and was taken for a host and a port.
	if !ok || endpoint.User == nil && strings.Contains(endpoint.Path+endpoint.Fragment, "@") {
		return nil, errors.New("--clickhouse needs the URL of the HTTP interface, such as http://localhost:8123, with any password percent-encoded")
	}
	options, err := url.ParseQuery(endpoint.RawQuery)
	if err != nil || endpoint.User == nil && slices.ContainsFunc(slices.Collect(maps.Keys(options)), func(name string) bool { return strings.Contains(name, "@") }) {
		return nil, errors.New("the URL of --clickhouse has a malformed query string; percent-encode any password in it")
	}
	inURL, _ := endpoint.User.Password()
	s := &server{
		user:     cmp.Or(endpoint.User.Username(), options.Get("user"), os.Getenv("CLICKHOUSE_USER")),
		password: cmp.Or(inURL, options.Get("password"), os.Getenv("CLICKHOUSE_PASSWORD")),
		database: options.Get("database"), options: options,
		client: &http.Client{
			Timeout:       2 * maxQueryTime,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if s.password != "" {
		s.user = cmp.Or(s.user, "default")
	}
	for _, name := range []string{"user", "password", "database"} {
		options.Del(name)
	}
	secrets := []string{s.password, base64.StdEncoding.EncodeToString([]byte(s.user + ":" + s.password))}
	if s.user != "default" {
		secrets = append(secrets, s.user)
	}
	for _, values := range options {
		// The rest may be a gateway's token. A short value is a setting.
		secrets = append(secrets, slices.DeleteFunc(slices.Clone(values), func(v string) bool { return len(v) < 4 })...)
	}
	for _, secret := range secrets {
		if secret != "" {
			s.secrets = append(s.secrets, secret, url.QueryEscape(secret))
		}
	}
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
	s.endpoint = url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: endpoint.Path}
	return s, nil
}

// restrain limits what later queries may do, as far as the user may change settings.
func (s *server) restrain(ctx context.Context) error {
	settings := map[string]string{}
	err := each(ctx, s, query{name: "settings"}, func(row struct{ Name, Value string }) error {
		settings[row.Name] = row.Value
		return nil
	})
	if err != nil {
		return err
	}
	if settings["readonly"] == "" {
		return errNotClickHouse
	}
	fixed := settings["readonly"] == "1"
	for name, value := range settings {
		harmless := "0"
		switch {
		case strings.HasSuffix(name, "overflow_mode"):
			harmless = "throw"
		case name != "skip_unavailable_shards" && name != "limit" && name != "offset":
			continue
		}
		if value == harmless {
			continue
		}
		if fixed {
			return fmt.Errorf("the user's setting %s could cut results short without an error; set it to %s", name, harmless)
		}
		s.options.Set(name, harmless)
	}
	if fixed {
		return nil
	}
	s.options.Set("cancel_http_readonly_queries_on_client_close", "1")
	for name, value := range map[string]int64{"readonly": 2, "max_execution_time": int64(maxQueryTime.Seconds()), "max_memory_usage": maxQueryMemory} {
		if settings[name] == "0" && !s.options.Has(name) {
			s.options.Set(name, strconv.FormatInt(value, 10))
		}
	}
	return nil
}

// each runs a query, and decodes its rows one by one.
func each[Row any](ctx context.Context, s *server, q query, visit func(Row) error) error {
	return s.lines(ctx, q, func(line []byte) error {
		var row Row
		if json.Unmarshal(line, &row) != nil {
			return errNotClickHouse
		}
		return visit(row)
	})
}

var errNotClickHouse = errors.New("the reply is not from ClickHouse's HTTP interface, which is usually on port 8123, or 8443 with TLS")

// lines runs a query, and passes on each row as a line of JSON.
func (s *server) lines(ctx context.Context, q query, visit func([]byte) error) error {
	response, err := s.post(ctx, q)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	rows := bufio.NewScanner(response.Body)
	rows.Buffer(nil, limit.Line)
	for rows.Scan() {
		line := rows.Bytes()
		// Once the status is sent, the server can only append an error to the rows.
		isRow := bytes.HasPrefix(line, []byte(`{"`)) && bytes.HasSuffix(line, []byte("}")) && !bytes.HasPrefix(line, []byte(`{"exception"`))
		if !isRow || response.StatusCode != http.StatusOK {
			return s.failure(response.StatusCode, rows)
		}
		if err := visit(line); err != nil {
			return err
		}
	}
	if response.StatusCode != http.StatusOK {
		return s.failure(response.StatusCode, rows)
	}
	if rows.Err() != nil {
		return s.brokeOff(rows.Err())
	}
	return nil
}

func (s *server) brokeOff(err error) error {
	return fmt.Errorf("the reply broke off: %s", s.redact(err.Error()))
}

func (s *server) post(ctx context.Context, q query) (*http.Response, error) {
	text, err := q.text()
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	_ = form.WriteField("query", text) // a buffer takes everything
	for name, value := range q.params {
		if strings.Contains(text, "{"+name+":") {
			_ = form.WriteField("param_"+name, value)
		}
	}
	_ = form.Close()
	target := s.endpoint
	target.RawQuery = s.options.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), &body)
	if err != nil {
		return nil, errors.New("the URL of --clickhouse is malformed")
	}
	request.Header.Set("Content-Type", form.FormDataContentType())
	if s.user != "" {
		request.SetBasicAuth(s.user, s.password)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, errors.New(s.redact(errors.Unwrap(err).Error())) // the rest repeats the URL
	}
	return response, nil
}

var exception = regexp.MustCompile(`Code: (\d+)[.,] (?:DB::Exception: )?([^\n]*)`)

// failure explains an error from the line in hand and those that follow.
func (s *server) failure(status int, rows *bufio.Scanner) error {
	text := rows.Text()
	for len(text) < 1<<16 && rows.Scan() {
		text += "\n" + rows.Text()
	}
	code, message := "", ""
	match := exception.FindStringSubmatch(text)
	if match != nil {
		code, message = match[1], match[2]
	}
	switch {
	case slices.Contains([]string{"192", "193", "194", "516"}, code), code == "" && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return errors.New("the login was refused; check the user and the password in the URL, or in CLICKHOUSE_USER and CLICKHOUSE_PASSWORD")
	case code == "60":
		return errors.New("the table does not exist; name the Collector's table of traces with --database and --table")
	case code == "47":
		return errors.New("the table lacks a column of the Collector's table of traces; name that table with --table")
	case code == "81":
		return errors.New("the database does not exist; name the Collector's with --database")
	case code == "159" || code == "241":
		return fmt.Errorf("a query ran out of time or memory, so try a shorter --since: %s", s.redact(message))
	case code != "":
		return fmt.Errorf("a query failed with code %s: %s", code, s.redact(message))
	case status/100 == 3:
		return fmt.Errorf("the server answered with a redirect (HTTP %d), which is not followed; give the final URL", status)
	case status != http.StatusOK:
		return fmt.Errorf("HTTP %d: %w", status, errNotClickHouse)
	case errors.Is(rows.Err(), io.ErrUnexpectedEOF):
		return s.brokeOff(rows.Err())
	}
	return errNotClickHouse
}

// redact makes text from outside fit to print.
func (s *server) redact(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	const longest = 400
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
