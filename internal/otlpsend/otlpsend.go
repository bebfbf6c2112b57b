// Package otlpsend exports spans to an OTLP/HTTP receiver.
//
// OpenTelemetry's own exporter would put gRPC into go.mod, where it would raise
// the version of everyone who imports this module. Its releases for Go 1.23
// also read a response of any size into memory (CVE-2026-39882).
package otlpsend

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	patience  = 30 * time.Second       // for one batch, with its retries
	firstWait = 100 * time.Millisecond // before a retry; it doubles each time
)

// NewExporter returns an exporter that posts each batch to endpoint, with the
// headers in OTEL_EXPORTER_OTLP_TRACES_HEADERS or OTEL_EXPORTER_OTLP_HEADERS.
func NewExporter(endpoint string) (*otlptrace.Exporter, error) {
	c, err := newClient(endpoint)
	if err != nil {
		return nil, err
	}
	return otlptrace.NewUnstarted(c), nil
}

func newClient(endpoint string) (*client, error) {
	if _, err := url.Parse(endpoint); err != nil {
		return nil, errors.New("the receiver's address is not a URL") // err may quote a password
	}
	header, err := parseHeaders(setting("HEADERS"))
	if err != nil {
		return nil, err
	}
	header.Set("Content-Type", "application/x-protobuf")
	// A redirect would hand the headers to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{endpoint: endpoint, header: header, patience: patience, http: http.Client{CheckRedirect: stay}}, nil
}

func parseHeaders(list string) (http.Header, error) {
	header := http.Header{}
	for _, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS must look like name=value,name=value")
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

type client struct {
	endpoint string
	header   http.Header
	gzip     bool
	patience time.Duration
	http     http.Client
}

func (*client) Start(context.Context) error { return nil }
func (*client) Stop(context.Context) error  { return nil }

func (c *client) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	batch, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans}) // an export request has the same encoding
	if err != nil {
		return err
	}
	if c.gzip {
		batch = compress(batch)
	}
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	for wait := firstWait; ; wait *= 2 {
		status, header, err := c.post(ctx, batch)
		if err != nil || status/100 == 2 {
			return err
		}
		refusal := fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status))
		if !retryable(status) {
			return refusal
		}
		seconds, _ := strconv.Atoi(header.Get("Retry-After")) // zero if there is none
		select {
		case <-time.After(max(wait, time.Duration(seconds)*time.Second)):
		case <-ctx.Done():
			return refusal
		}
	}
}

func (c *client) post(ctx context.Context, batch []byte) (status int, header http.Header, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, bytes.NewReader(batch))
	if err != nil {
		return 0, nil, err
	}
	request.Header = c.header.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is used again
	return response.StatusCode, response.Header, nil
}

func compress(batch []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(batch) // a Buffer never fails
	_ = w.Close()
	return packed.Bytes()
}

// retryable reports whether OTLP asks a client to send the batch again.
func retryable(status int) bool {
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
