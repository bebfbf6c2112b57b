// Package signin lets an OAuth client sign in to the target through the proxy.
//
// A client accepts only resource metadata that names the URL it connected to,
// and asks for a token for that URL. The target accepts only tokens for its own.
// So the gateway presents the proxy as the resource, and stands in for the
// authorization server in order to put the target back into the parameter
// "resource". The real server still checks the client and issues every token.
// The gateway keeps and records none.
package signin

import (
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

const (
	resourcePath = "/.well-known/oauth-protected-resource"
	serverPath   = "/.well-known/oauth-authorization-server"
	openIDPath   = "/.well-known/openid-configuration"
	// standInPath is the root of the endpoints that stand in for an authorization server's.
	standInPath = "/mcpdiag-oauth"

	maxDocument = 1 << 20
	timeout     = 30 * time.Second
)

// Gateway serves the OAuth routes of one target.
type Gateway struct {
	target    *url.URL
	client    *http.Client
	announced atomic.Pointer[announcement]
}

// announcement is where the target's last challenge said that an endpoint's metadata is.
type announcement struct {
	endpoint string
	metadata *url.URL
}

// New returns a gateway that reaches the target and its authorization servers through transport.
func New(target *url.URL, transport http.RoundTripper) *Gateway {
	return &Gateway{target: target, client: &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: withinOrigin}}
}

// Wrap serves the OAuth routes, and gives every other request to forward.
func (g *Gateway) Wrap(forward http.Handler) http.Handler {
	const standIn = standInPath + "/{server}/{endpoint}"
	mux := http.NewServeMux()
	mux.Handle("/", forward)
	mux.Handle("GET "+resourcePath, g.resourceMetadata(forward))
	mux.Handle("GET "+resourcePath+"/", g.resourceMetadata(forward))
	mux.Handle("GET "+serverPath, g.ownServerMetadata(forward))
	mux.Handle("GET "+serverPath+standIn, g.with((*authority).metadata))
	mux.HandleFunc("OPTIONS "+serverPath+standIn, allowBrowsers)
	mux.Handle("GET "+standIn+"/authorize", g.with((*authority).authorize))
	mux.Handle("GET "+standIn+"/callback/{client}", g.with((*authority).callback))
	mux.Handle(standIn+"/token", g.with((*authority).token))
	mux.Handle(standIn+"/register", g.with((*authority).register))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect a path that is not clean, which is for the target to judge.
		if strings.HasPrefix(r.URL.Path, "/.well-known/oauth-") || strings.HasPrefix(r.URL.Path, standInPath+"/") {
			mux.ServeHTTP(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
}

var metadataParameter = regexp.MustCompile(`(?i)\bresource_metadata\s*=\s*(?:"([^"]*)"|([^\s,]+))`)

// EditChallenges points the challenges in the response to a client's request
// at the proxy's metadata, where they pointed at the target's.
func (g *Gateway) EditChallenges(response http.Header, client *http.Request) {
	challenges := response["Www-Authenticate"]
	for i, challenge := range challenges {
		challenges[i] = metadataParameter.ReplaceAllStringFunc(challenge, func(parameter string) string {
			value := metadataParameter.FindStringSubmatch(parameter)
			metadata, err := url.Parse(value[1] + value[2])
			if err != nil || !g.isTarget(metadata) {
				return parameter
			}
			g.announced.Store(&announcement{g.endpoint(client.URL.EscapedPath()), metadata})
			ours := origin(client) + resourcePath + client.URL.RequestURI()
			return `resource_metadata="` + strings.NewReplacer(`"`, "%22", `\`, "%5C").Replace(ours) + `"`
		})
	}
}

// resourceMetadata serves the target's metadata with the proxy as the resource.
func (g *Gateway) resourceMetadata(forward http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimPrefix(r.URL.EscapedPath(), resourcePath)
		endpoint := g.endpoint(path)
		metadata, err := g.findResource(r.Context(), endpoint)
		if err != nil {
			forward.ServeHTTP(w, r)
			return
		}
		// Metadata that names another address is for clients who reach the proxy by that address.
		if g.namesTarget(metadata.text("resource")) {
			metadata.editList("authorization_servers", func(issuer string) string { return standInURL(r, serverID(issuer), endpoint) })
			metadata["resource"] = origin(r) + strings.TrimPrefix(r.URL.RequestURI(), resourcePath)
			delete(metadata, "signed_metadata")
		}
		metadata.serve(w)
	}
}

// ownServerMetadata serves a target that is its own authorization server, as in revision 2025-03-26.
func (g *Gateway) ownServerMetadata(forward http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		a, err := g.findAuthority(r, targetID, g.endpoint(""))
		if err != nil || !g.namesTarget(a.real.text("issuer")) {
			forward.ServeHTTP(w, r)
			return
		}
		a.metadata(w, r)
	}
}

// with gives a handler the authorization server that the request's path names.
func (g *Gateway) with(handle func(*authority, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		endpoint := decodeSegment(r.PathValue("endpoint"))
		if !strings.HasPrefix(endpoint, "/") {
			http.NotFound(w, r)
			return
		}
		a, err := g.findAuthority(r, r.PathValue("server"), endpoint)
		if err != nil {
			fail(w, http.StatusBadGateway, err.Error())
			return
		}
		handle(a, w, r)
	}
}

// endpoint returns the target's path for one at the proxy.
func (g *Gateway) endpoint(path string) string {
	if path == "" || path == "/" {
		path = g.target.EscapedPath()
	}
	return "/" + strings.Trim(path, "/")
}

func (g *Gateway) targetOrigin() string { return g.target.Scheme + "://" + g.target.Host }

func (g *Gateway) namesTarget(address string) bool {
	u, err := url.Parse(address)
	return err == nil && g.isTarget(u)
}

// isTarget reports whether u is at the target's origin, under any name for loopback.
func (g *Gateway) isTarget(u *url.URL) bool {
	sameHost := strings.EqualFold(u.Hostname(), g.target.Hostname()) || isLoopback(u) && isLoopback(g.target)
	return sameHost && u.Scheme == g.target.Scheme && port(u) == port(g.target)
}

func port(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

func isLoopback(u *url.URL) bool {
	return strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
}

// origin returns the proxy's origin as the client knows it.
func origin(r *http.Request) string {
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
