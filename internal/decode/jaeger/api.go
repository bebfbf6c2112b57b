package jaeger

import (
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
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

const (
	tracesPerQuery = 1000 // traces asked for in one query
	maxQueries     = 5000
)

// query reads a window through an API that caps each reply, and does not say at what.
type query struct {
	evidence  *intake.Evidence
	read      func(reply []byte)
	client    *http.Client
	endpoint  *url.URL
	service   string
	queries   int
	largest   int // no reply has held more traces; the cap is no lower
	missed    bool
	oversized int // replies past limit.Record
}

// Fetch gets a service's traces from one time to another through the query API
// at base, and passes each reply to read.
func Fetch(ctx context.Context, e *intake.Evidence, base, service string, from, to time.Time, read func(reply []byte)) error {
	endpoint, err := url.Parse(base)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return errors.New("--jaeger needs a URL such as http://localhost:16686")
	}
	q := &query{evidence: e, read: read, client: &http.Client{Timeout: time.Minute}, endpoint: endpoint.JoinPath("api", "traces"), service: service}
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

func (q *query) get(ctx context.Context, from, to int64) (body []byte, traces int, err error) {
	q.queries++
	target := *q.endpoint
	target.RawQuery = url.Values{
		"service": {q.service}, "limit": {strconv.Itoa(tracesPerQuery)}, "raw": {"true"},
		"start": {strconv.FormatInt(from, 10)}, "end": {strconv.FormatInt(to, 10)},
	}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, 0, err
	}
	response, err := q.client.Do(request)
	if err != nil {
		return nil, 0, errors.Unwrap(err) // the rest repeats the URL, which may hold credentials
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("the query API answered HTTP %d", response.StatusCode)
	}
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, limit.Record)); err != nil {
		return nil, 0, err
	}
	isReply := false
	err = jx.DecodeBytes(body).ObjBytes(func(j *jx.Decoder, key []byte) error {
		list := string(key)
		isReply = isReply || list == "data"
		return jsonval.Objects(j, func(j *jx.Decoder) error {
			if list == "data" {
				traces++
			}
			q.missed = q.missed || list == "errors"
			return j.Skip()
		})
	})
	if err != nil || !isReply {
		return nil, 0, errors.New("the reply is not from Jaeger's query API")
	}
	return body, traces, nil
}
