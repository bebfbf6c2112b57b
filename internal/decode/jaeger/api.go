package jaeger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
	"github.com/mcpdiag/mcpdiag/internal/parse"
)

const (
	firstDepth = 1000 // traces asked for in one query, unless Jaeger refuses that many
	maxQueries = 5000
)

var (
	errNotJaeger = errors.New("the reply is not from Jaeger's query API, /api/v3/traces; check the port and the base path")
	errTooDeep   = errors.New("the query API refuses every search depth")
)

// query reads a window through an API that caps each reply, and does not say at what.
type query struct {
	evidence  *intake.Evidence
	read      func(reply []byte)
	client    *http.Client
	endpoint  *url.URL
	service   string
	depth     int
	queries   int
	largest   int // no reply has held more traces; the cap is no lower
	missed    bool
	oversized int // replies past limit.Record
}

// Fetch gets a service's traces from one time to another through version 3 of
// the query API at base, and passes each reply to read.
func Fetch(ctx context.Context, e *intake.Evidence, base, service string, from, to time.Time, read func(reply []byte)) error {
	endpoint, ok := parse.HTTPURL(base)
	if !ok {
		return errors.New("--jaeger needs a URL such as http://localhost:16686")
	}
	q := &query{
		evidence: e, read: read, client: &http.Client{Timeout: time.Minute},
		endpoint: endpoint.JoinPath("api", "v3", "traces"), service: service, depth: firstDepth,
	}
	if err := q.window(ctx, from.UnixMicro(), to.UnixMicro()); err != nil {
		return fmt.Errorf("jaeger at %s: %w", endpoint.Host, err)
	}
	if q.largest == 0 {
		e.Notify("jaeger at %s has no traces of that service in the window", endpoint.Host)
	}
	if q.missed {
		e.Damage = append(e.Damage, fmt.Errorf("jaeger at %s: replies were capped or partial, and part of the window could not be read; try a shorter --since", endpoint.Host))
	}
	return nil
}

// window reads the traces of a span of microseconds, halving it while a reply may be capped.
func (q *query) window(ctx context.Context, from, to int64) error {
	if q.evidence.Full() {
		return nil
	}
	body, n, err := q.get(ctx, from, to)
	for errors.Is(err, errTooDeep) && q.depth > 1 {
		q.depth /= 2
		body, n, err = q.get(ctx, from, to)
	}
	var tooLarge *http.MaxBytesError
	full := n > 1 && n >= q.largest || errors.As(err, &tooLarge) && q.mayShrink()
	if err != nil && !full {
		return err
	}
	q.largest = max(q.largest, n)
	if full && to > from && q.queries < maxQueries {
		mid := from + (to-from)/2
		if err := q.window(ctx, from, mid); err != nil {
			return err
		}
		return q.window(ctx, mid+1, to)
	}
	q.missed = q.missed || full
	if n > 0 {
		q.read(body)
	}
	return nil
}

// mayShrink counts an oversized reply. A few call for a smaller window; more, for giving up.
func (q *query) mayShrink() bool {
	q.oversized++
	return q.oversized <= 8
}

// parameters widens the window by a microsecond at each end. Jaeger refuses
// equal bounds, and some of its stores leave the bounds out.
func (q *query) parameters(from, to int64) url.Values {
	stamp := func(micros int64) []string { return []string{time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)} }
	depth := []string{strconv.Itoa(q.depth)}
	return url.Values{
		"query.service_name":   {q.service},
		"query.start_time_min": stamp(from - 1),
		"query.start_time_max": stamp(to + 1),
		"query.search_depth":   depth,
		"query.num_traces":     depth,    // Jaeger 2.12 and older know only this name
		"query.raw_traces":     {"true"}, // or else Jaeger may shift spans to correct for clocks
	}
}

func (q *query) get(ctx context.Context, from, to int64) (body []byte, traces int, err error) {
	q.queries++
	target := *q.endpoint
	target.RawQuery = q.parameters(from, to).Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, 0, err
	}
	response, err := q.client.Do(request)
	if err != nil {
		return nil, 0, errors.Unwrap(err) // the rest repeats the URL, which may hold credentials
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, limit.Record)); err != nil {
		return nil, 0, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, 0, refusal(response.StatusCode, body)
	}
	traces, err = countTraces(body)
	return body, traces, err
}

// refusal returns the error that a status other than 200 stands for. An empty window is none.
func refusal(status int, body []byte) error {
	var message []byte
	_ = visit(jx.DecodeBytes(body), []string{"error", "message"}, func(text []byte) { message = bytes.ToLower(text) })
	switch {
	case status == http.StatusNotFound && bytes.Contains(message, []byte("trace")):
		return nil
	case status == http.StatusNotFound:
		return fmt.Errorf("HTTP 404: %w", errNotJaeger)
	case bytes.Contains(message, []byte("depth")): // the memory store allows no more than its max_traces
		return errTooDeep
	}
	return fmt.Errorf("the query API answered HTTP %d", status)
}

// countTraces counts distinct ids, because a reply merges all of its traces into
// one document. Older releases of Jaeger 1 send a document for each trace.
func countTraces(reply []byte) (int, error) {
	ids := map[string]bool{}
	path := []string{"result", "resourceSpans", anyKey, "spans", "traceId"}
	for j := jx.DecodeBytes(reply); j.Next() != jx.Invalid; {
		if err := visit(j, path, func(id []byte) { ids[string(id)] = true }); err != nil {
			return 0, errNotJaeger
		}
	}
	if len(ids) == 0 && len(reply) > 0 && !bytes.Contains(reply, []byte(`"result"`)) {
		return 0, errNotJaeger
	}
	return len(ids), nil
}

const anyKey = "*"

// visit calls found for each string at the end of a path of keys. The path leads through arrays.
func visit(j *jx.Decoder, path []string, found func(text []byte)) error {
	switch kind := j.Next(); {
	case kind == jx.Array:
		return j.Arr(func(j *jx.Decoder) error { return visit(j, path, found) })
	case kind == jx.Object && len(path) > 0:
		return j.ObjBytes(func(j *jx.Decoder, key []byte) error {
			if path[0] != anyKey && path[0] != string(key) {
				return j.Skip()
			}
			return visit(j, path[1:], found)
		})
	case kind == jx.String && len(path) == 0:
		text, err := j.StrBytes()
		found(text)
		return err
	}
	return j.Skip()
}
