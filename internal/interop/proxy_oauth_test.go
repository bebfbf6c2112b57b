package interop_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
)

const (
	clientRedirect = "http://127.0.0.1:1/callback" // the test's browser stops before it
	secretMark     = "CANARY"
)

// authServer is a strict authorization server for one resource.
type authServer struct {
	issuer, resource string
	namesItself      bool // it sends "iss" with the code

	mu        sync.Mutex
	redirects []string
	grants    map[string]url.Values // by code
	tokens    map[string]bool
	refreshes int
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *authServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		reply(w, http.StatusOK, map[string]any{
			"issuer": s.issuer, "authorization_endpoint": s.issuer + "/authorize", "token_endpoint": s.issuer + "/token",
			"registration_endpoint": s.issuer + "/register", "response_types_supported": []string{"code"},
			"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": s.namesItself,
		})
	case "/register":
		var client oauthex.ClientRegistrationMetadata
		_ = json.NewDecoder(r.Body).Decode(&client)
		s.redirects = client.RedirectURIs
		reply(w, http.StatusCreated, map[string]any{"client_id": "client", "redirect_uris": s.redirects, "token_endpoint_auth_method": "none"})
	case "/authorize":
		s.authorize(w, r)
	case "/token":
		s.token(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *authServer) authorize(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("resource") != s.resource || !slices.Contains(s.redirects, query.Get("redirect_uri")) {
		reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_request"})
		return
	}
	code := secretMark + rand.Text()
	s.grants[code] = query
	answer := url.Values{"code": {code}, "state": {query.Get("state")}}
	if s.namesItself {
		answer.Set("iss", s.issuer)
	}
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
}

func (s *authServer) token(w http.ResponseWriter, r *http.Request) {
	grant, proof := s.grants[r.FormValue("code")], sha256.Sum256([]byte(r.FormValue("code_verifier")))
	switch {
	case r.FormValue("refresh_token") == secretMark:
		s.refreshes++
	case r.FormValue("resource") != s.resource, r.FormValue("redirect_uri") != grant.Get("redirect_uri"),
		base64.RawURLEncoding.EncodeToString(proof[:]) != grant.Get("code_challenge"):
		reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	token := secretMark + rand.Text()
	s.tokens[token] = true
	// The client refreshes a token that is about to expire.
	reply(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "refresh_token": secretMark, "expires_in": 5})
}

func (s *authServer) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.tokens[token] {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
}

// browse follows the redirects of a sign-in up to the client's own.
func browse(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	browser := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(next.URL.String(), clientRedirect) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := browser.Get(args.URL)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	to, err := response.Location()
	if err != nil {
		return nil, errors.Join(err, fmt.Errorf("the sign-in ended with %s", response.Status))
	}
	query := to.Query()
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}

func TestSignInThroughTheProxy(t *testing.T) {
	const wellKnown = "/.well-known/oauth-protected-resource/mcp"
	for name, c := range map[string]struct {
		path, metadataPath                 string // without metadata, the target is its own authorization server
		announced, namesItself, registered bool
	}{
		"challenge":            {path: "/mcp", metadataPath: wellKnown, announced: true},
		"well-known path":      {path: "/mcp", metadataPath: wellKnown},
		"metadata elsewhere":   {path: "/mcp", metadataPath: "/meta.json", announced: true},
		"no path":              {metadataPath: wellKnown, announced: true},
		"issuer in redirect":   {path: "/mcp", metadataPath: wellKnown, announced: true, namesItself: true},
		"preregistered client": {path: "/mcp", metadataPath: wellKnown, announced: true, registered: true},
		"own server":           {path: "/mcp", namesItself: true},
	} {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			target := httptest.NewServer(mux)
			defer target.Close()
			server := &authServer{
				issuer: target.URL, resource: target.URL + "/mcp", namesItself: c.namesItself,
				grants: map[string]url.Values{}, tokens: map[string]bool{},
			}
			if c.metadataPath == "" {
				mux.Handle("/", server)
			} else {
				separate := httptest.NewServer(server)
				defer separate.Close()
				server.issuer = separate.URL
				mux.Handle(c.metadataPath, auth.ProtectedResourceMetadataHandler(
					&oauthex.ProtectedResourceMetadata{Resource: server.resource, AuthorizationServers: []string{server.issuer}}))
			}
			var challenge auth.RequireBearerTokenOptions
			if c.announced {
				challenge.ResourceMetadataURL = target.URL + c.metadataPath
			}
			tools := serveTools(nil, toolSet{"work": func(context.Context, *mcp.CallToolRequest) error { return nil }})
			mux.Handle("/mcp", auth.RequireBearerToken(server.verify, &challenge)(tools))

			config := &auth.AuthorizationCodeHandlerConfig{RedirectURL: clientRedirect, AuthorizationCodeFetcher: browse}
			if c.registered {
				server.redirects, config.PreregisteredClient = []string{clientRedirect}, &oauthex.ClientCredentials{ClientID: "client"}
			} else {
				config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{
					Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{clientRedirect}},
				}
			}
			handler, err := auth.NewAuthorizationCodeHandler(config)
			if err != nil {
				t.Fatal(err)
			}
			front := startProxy(t, proxy.Config{Target: server.resource, JSONErrors: true})
			session, err := mcp.NewClient(peer, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: front.URL + c.path, OAuthHandler: handler}, nil)
			if err != nil {
				t.Fatal(err)
			}
			useTool(t.Context(), t, session, "work")
			_ = session.Close()

			report := front.report(t)
			if slices.ContainsFunc(report.Findings, func(f analyzer.Finding) bool { return f.Severity != analyzer.Warning }) {
				t.Errorf("%+v", report.Findings)
			}
			if strings.Contains(string(front.spans.OTLP(t)), secretMark) {
				t.Error("a span holds a token")
			}
			if server.refreshes == 0 {
				t.Error("no token was refreshed")
			}
		})
	}
}
