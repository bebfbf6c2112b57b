package signin

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// authority stands in for an authorization server, for the length of one request.
type authority struct {
	gateway    *Gateway
	real       document // the server's metadata
	realIssuer string
	issuer     string // as the client knows it
	base       string // of the stand-in's endpoints
	resource   string // the target, as its tokens name it
}

// namesItself reports whether the server puts its issuer in the redirect to the
// client (RFC 9207). The client expects the stand-in's there, so that redirect
// must come by the proxy.
func (a *authority) namesItself() bool {
	return a.real["authorization_response_iss_parameter_supported"] == true
}

func (a *authority) metadata(w http.ResponseWriter, _ *http.Request) {
	d := maps.Clone(a.real)
	d["issuer"], d["authorization_endpoint"], d["token_endpoint"] = a.issuer, a.base+"/authorize", a.base+"/token"
	if a.namesItself() && d.text("registration_endpoint") != "" {
		d["registration_endpoint"] = a.base + "/register"
		delete(d, "client_id_metadata_document_supported") // a client's own document cannot list the proxy's callback
	}
	for _, name := range []string{"signed_metadata", "pushed_authorization_request_endpoint", "mtls_endpoint_aliases"} {
		delete(d, name) // these would lead the client past the stand-in
	}
	d.serve(w)
}

// authorize sends the browser on to the real server.
func (a *authority) authorize(w http.ResponseWriter, r *http.Request) {
	to, err := a.gateway.parseEndpoint(a.real.text("authorization_endpoint"))
	if err != nil {
		fail(w, http.StatusBadGateway, err.Error())
		return
	}
	redirect(w, to, a.translate(r.URL.Query()))
}

// callback sends the browser back to the client.
func (a *authority) callback(w http.ResponseWriter, r *http.Request) {
	to := localRedirect(decodeSegment(r.PathValue("client")))
	if to == nil {
		fail(w, http.StatusBadRequest, "this callback does not lead to a client on this machine")
		return
	}
	answer := r.URL.Query()
	if answer.Get("iss") == a.realIssuer { // any other must still make the client refuse
		answer.Set("iss", a.issuer)
	}
	redirect(w, to, answer)
}

func redirect(w http.ResponseWriter, to *url.URL, parameters url.Values) {
	query := to.Query()
	maps.Copy(query, parameters)
	to.RawQuery = query.Encode()
	w.Header().Set("Location", to.String())
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusFound)
}

func (a *authority) token(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxDocument)
	if r.ParseForm() != nil {
		fail(w, http.StatusBadRequest, "the token request is not a form")
		return
	}
	a.relay(w, r, "token_endpoint", []byte(a.translate(r.PostForm).Encode()), nil)
}

func (a *authority) register(w http.ResponseWriter, r *http.Request) {
	var body []byte
	if r.Method == http.MethodPost {
		client, err := readDocument(r.Body)
		if err != nil {
			fail(w, http.StatusBadRequest, err.Error())
			return
		}
		client.editList("redirect_uris", a.callbackFor)
		body = client.encode()
	}
	a.relay(w, r, "registration_endpoint", body, func(client document) { client.editList("redirect_uris", a.redirectBehind) })
}

// translate turns the client's parameters into those that the real server needs.
func (a *authority) translate(parameters url.Values) url.Values {
	if parameters.Has("resource") {
		parameters.Set("resource", a.resource)
	}
	if parameters.Has("redirect_uri") {
		parameters.Set("redirect_uri", a.callbackFor(parameters.Get("redirect_uri")))
	}
	return parameters
}

// callbackFor returns the redirect URI that the server gets in place of the
// client's. Each has a callback of its own, so the server's check against the
// registered ones still decides where a code may go.
func (a *authority) callbackFor(client string) string {
	if !a.namesItself() || localRedirect(client) == nil {
		return client
	}
	return a.base + "/callback/" + encodeSegment(client)
}

// redirectBehind undoes callbackFor.
func (a *authority) redirectBehind(callback string) string {
	if segment, ours := strings.CutPrefix(callback, a.base+"/callback/"); ours {
		return decodeSegment(segment)
	}
	return callback
}

// localRedirect parses a redirect URI that leads to a program on the user's
// machine, and returns nil for any other. The proxy never sends a code to a web site.
func localRedirect(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil || u.Scheme == "" || (u.Scheme == "http" || u.Scheme == "https") && !isLoopback(u) {
		return nil
	}
	return u
}

// relay sends a body to one of the real server's endpoints, and its answer to the client.
// Edit, if not nil, may change an answer that is JSON.
func (a *authority) relay(w http.ResponseWriter, r *http.Request, endpoint string, body []byte, edit func(document)) {
	if r.Method != http.MethodPost && r.Method != http.MethodOptions {
		fail(w, http.StatusMethodNotAllowed, "this endpoint takes a POST")
		return
	}
	answer, err := a.post(r, endpoint, body)
	if err != nil {
		fail(w, http.StatusBadGateway, "no answer from the authorization server: "+err.Error())
		return
	}
	if edit != nil {
		if d, err := readDocument(bytes.NewReader(answer.body)); err == nil {
			edit(d)
			answer.body = d.encode()
		}
	}
	copyHeaders(w.Header(), answer.header, "Content-Type", "Cache-Control", "Www-Authenticate", "Retry-After",
		"Access-Control-Allow-Origin", "Access-Control-Allow-Headers", "Access-Control-Allow-Methods")
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // the client may have gone
}

// reply is a response that has been read whole.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func (a *authority) post(r *http.Request, endpoint string, body []byte) (reply, error) {
	to, err := a.gateway.parseEndpoint(a.real.text(endpoint))
	if err != nil {
		return reply{}, err
	}
	request, err := http.NewRequestWithContext(r.Context(), r.Method, to.String(), bytes.NewReader(body))
	if err != nil {
		return reply{}, withoutURL(err)
	}
	copyHeaders(request.Header, r.Header, "Content-Type", "Accept", "Authorization", "User-Agent",
		"Origin", "Access-Control-Request-Method", "Access-Control-Request-Headers")
	response, err := a.gateway.client.Do(request)
	if err != nil {
		return reply{}, withoutURL(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	return reply{response.StatusCode, response.Header, answer}, err
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		values := from[name]
		if values != nil {
			to[name] = values
		}
	}
}
