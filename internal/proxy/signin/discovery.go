package signin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A stand-in's URL says which authorization server and which endpoint of the
// target it is for. So it outlasts a restart of the proxy, and a client never
// offers one server's credentials to another behind the same proxy address.
// It holds only a hash of the server's name: the target alone says where requests go.
func standInURL(r *http.Request, server, endpoint string) string {
	return origin(r) + standInPath + "/" + server + "/" + encodeSegment(endpoint)
}

// targetID is the id of a target that is its own authorization server.
const targetID = "target"

func serverID(issuer string) string {
	sum := sha256.Sum256([]byte(issuer))
	return hex.EncodeToString(sum[:8])
}

func encodeSegment(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

// decodeSegment returns "" for a segment that encodeSegment did not make.
func decodeSegment(segment string) string {
	text, err := base64.RawURLEncoding.DecodeString(segment)
	if err != nil {
		return ""
	}
	return string(text)
}

// findResource fetches an endpoint's metadata from where a client would look for it.
func (g *Gateway) findResource(ctx context.Context, endpoint string) (document, error) {
	root := g.targetOrigin() + resourcePath
	places := []string{root + strings.TrimSuffix(endpoint, "/"), root}
	last := g.announced.Load()
	if last != nil && last.endpoint == endpoint {
		places = slices.Insert(places, 0, g.targetOrigin()+last.metadata.RequestURI())
	}
	metadata, err := g.fetchFirst(ctx, places, "resource")
	if err != nil {
		return nil, fmt.Errorf("the target has no protected resource metadata: %w", err)
	}
	return metadata, nil
}

// findAuthority fetches what is needed to stand in for one of an endpoint's authorization servers.
func (g *Gateway) findAuthority(r *http.Request, server, endpoint string) (*authority, error) {
	a := &authority{gateway: g, base: standInURL(r, server, endpoint)}
	if server == targetID {
		a.realIssuer, a.issuer, a.resource = g.targetOrigin(), origin(r), g.targetOrigin()+strings.TrimSuffix(endpoint, "/")
	} else {
		resource, err := g.findResource(r.Context(), endpoint)
		if err != nil {
			return nil, err
		}
		issuers := resource.list("authorization_servers")
		i := slices.IndexFunc(issuers, func(issuer string) bool { return serverID(issuer) == server })
		if i < 0 {
			return nil, errors.New("the target does not name this authorization server; sign in again")
		}
		a.realIssuer, a.issuer, a.resource = issuers[i], a.base, resource.text("resource")
	}
	u, err := g.parseEndpoint(a.realIssuer)
	if err != nil {
		return nil, err
	}
	host, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	a.real, err = g.fetchFirst(r.Context(), []string{host + serverPath + path, host + openIDPath + path, host + path + openIDPath}, "token_endpoint")
	if err != nil {
		return nil, fmt.Errorf("the authorization server at %s has no metadata: %w", u.Host, err)
	}
	// A server that states another issuer keeps it, so that the client decides as it would without the proxy.
	stated := a.real.text("issuer")
	if strings.TrimSuffix(stated, "/") != strings.TrimSuffix(a.realIssuer, "/") && (server != targetID || !g.namesTarget(stated)) {
		a.issuer = stated
	}
	a.realIssuer = stated
	return a, nil
}

// parseEndpoint refuses an address to which credentials would travel with less protection than to the target.
func (g *Gateway) parseEndpoint(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || g.target.Scheme == "https" && !isLoopback(g.target)) {
		return nil, errors.New("an address of the authorization server is missing or is not an https URL")
	}
	return u, nil
}

// fetchFirst returns the first of the documents that has the required member.
func (g *Gateway) fetchFirst(ctx context.Context, places []string, required string) (document, error) {
	var first error
	for _, place := range slices.Compact(places) {
		d, err := g.fetch(ctx, place)
		if err == nil && d.text(required) != "" {
			return d, nil
		}
		first = cmp.Or(first, err, fmt.Errorf("it lacks %q", required))
	}
	return nil, first
}

func (g *Gateway) fetch(ctx context.Context, place string) (document, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return nil, errors.New("its address is not a URL")
	}
	request.Header.Set("Accept", "application/json")
	if g.isTarget(request.URL) {
		request.URL.User = g.target.User
	}
	response, err := g.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return readDocument(response.Body)
}

func withinOrigin(next *http.Request, earlier []*http.Request) error {
	const maxRedirects = 5
	first := earlier[0].URL
	if next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// withoutURL takes the URL, which may hold a secret, out of an http.Client's error.
func withoutURL(err error) error {
	var failure *url.Error
	if errors.As(err, &failure) {
		return failure.Err
	}
	return err
}
