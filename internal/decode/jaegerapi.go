package decode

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
)

const (
	jaegerLimit      = 1000 // traces asked for in one query
	maxJaegerQueries = 5000
)

// jaegerQuery reads a window through an API that caps each reply, and does not say at what.
type jaegerQuery struct {
	reader    *Reader
	client    *http.Client
	endpoint  *url.URL
	service   string
	queries   int
	largest   int // no reply has held more traces; the cap is no lower
	missed    bool
	oversized int // replies past maxRecord
}

// ReadJaeger reads a service's traces from one time to another through the query API at base.
func (r *Reader) ReadJaeger(ctx context.Context, base, service string, from, to time.Time) error {
	endpoint, err := url.Parse(base)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return errors.New("--jaeger needs a URL such as http://localhost:16686")
	}
	q := &jaegerQuery{reader: r, client: &http.Client{Timeout: time.Minute}, endpoint: endpoint.JoinPath("api", "traces"), service: service}
	if err := q.window(ctx, from.UnixMicro(), to.UnixMicro()); err != nil {
		return fmt.Errorf("jaeger at %s: %w", endpoint.Host, err)
	}
	if q.largest == 0 {
		r.notice("jaeger at %s has no traces of that service in the window", endpoint.Host)
	}
	if q.missed {
		r.Damage = append(r.Damage, fmt.Errorf("jaeger at %s: replies were capped or partial, and part of the window could not be read; try a shorter --since", endpoint.Host))
	}
	return nil
}

// window reads the traces of a span of microseconds, halving it while a reply may be capped.
func (q *jaegerQuery) window(ctx context.Context, from, to int64) error {
	body, n, err := q.get(ctx, from, to)
	var tooLarge *http.MaxBytesError
	full := n > 1 && n >= q.largest || errors.As(err, &tooLarge) && q.mayShrink()
	if err != nil && !full {
		return err
	}
	q.largest = max(q.largest, n)
	if full && to > from && q.queries < maxJaegerQueries {
		mid := from + (to-from)/2
		if err := q.window(ctx, from, mid); err != nil {
			return err
		}
		return q.window(ctx, mid+1, to)
	}
	q.missed = q.missed || full
	if n > 0 {
		q.reader.Read("jaeger", bytes.NewReader(body))
	}
	return nil
}

// mayShrink counts an oversized reply. A few call for a smaller window; more, for giving up.
func (q *jaegerQuery) mayShrink() bool {
	q.oversized++
	return q.oversized <= 8
}

func (q *jaegerQuery) get(ctx context.Context, from, to int64) (body []byte, traces int, err error) {
	q.queries++
	target := *q.endpoint
	target.RawQuery = url.Values{
		"service": {q.service}, "limit": {strconv.Itoa(jaegerLimit)}, "raw": {"true"},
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
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxRecord)); err != nil {
		return nil, 0, err
	}
	isReply := false
	err = jx.DecodeBytes(body).ObjBytes(func(j *jx.Decoder, key []byte) error {
		list := string(key)
		isReply = isReply || list == "data"
		return elements(j, func(j *jx.Decoder) error {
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
