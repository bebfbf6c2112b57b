package mcpclient

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Admits reports whether a response's header lets some web page read it. A server
// with one fixed origin names that one, whichever origin asks.
func Admits(h http.Header) bool {
	allowed := h.Get("Access-Control-Allow-Origin")
	return allowed == "*" || strings.Contains(allowed, "://")
}

// Exposes reports whether a response's header lets a page read one of its fields.
func Exposes(h http.Header, name string) bool { return lists(h, "Access-Control-Expose-Headers", name) }

// lists reports whether a field's list has a name, or the wildcard.
func lists(h http.Header, field, name string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join(h.Values(field), ","), ","), func(item string) bool {
		item = strings.TrimSpace(item)
		return item == "*" || strings.EqualFold(item, name)
	})
}

// PreflightFields returns the header with which a browser asks whether a page may POST on a session.
func PreflightFields(origin, revision string) http.Header {
	return http.Header{
		"Origin":                         {origin},
		"Access-Control-Request-Method":  {http.MethodPost},
		"Access-Control-Request-Headers": {strings.Join(askedFor(revision), ",")},
	}
}

func askedFor(revision string) []string {
	if revision == Revisions[0] {
		return []string{"content-type", "mcp-session-id"}
	}
	return []string{"content-type", "mcp-protocol-version", "mcp-session-id"}
}

// Preflight sends that request. As in a browser, it carries no credentials. Its
// outcome is OK whatever the answer, and its reason says what a browser would object to.
func (c *Client) Preflight(ctx context.Context, transport http.RoundTripper, origin, revision string) (r Reply) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := (&http.Request{Method: http.MethodOptions, URL: c.URL, Host: c.Header.Get("Host"), Header: PreflightFields(origin, revision)}).WithContext(ctx)
	request.Header.Set("User-Agent", "mcpdiag")
	request.Header.Set("Traceparent", r.identify(NewTrace()))
	start := time.Now()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Reply{Err: err}
	}
	defer response.Body.Close()
	size, _ := io.CopyN(io.Discard, response.Body, 64<<10) // only the header matters
	r.Start = diag.TimeOf(start)
	r.End = r.Start.Add(time.Since(start))
	r.Verb, r.Outcome, r.Status, r.BodySize, r.Header = diag.OtherVerb, diag.OK, uint16(response.StatusCode), diag.SizeOf(size), response.Header
	switch {
	case !Admits(r.Header):
		r.Reason = diag.PreflightRefused
	case r.Header.Get("Access-Control-Allow-Headers") != "" && !allowsSession(r.Header, revision):
		r.Reason = diag.HeaderForbidden
	case r.Status/100 != 2:
		r.Reason = diag.PreflightRefused
	case !allowsSession(r.Header, revision):
		r.Reason = diag.HeaderForbidden
	}
	return r
}

func allowsSession(h http.Header, revision string) bool {
	return !slices.ContainsFunc(askedFor(revision), func(name string) bool { return !lists(h, "Access-Control-Allow-Headers", name) })
}
