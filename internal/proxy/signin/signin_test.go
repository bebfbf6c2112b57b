package signin

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

// setUp returns the routes of a gateway to a target that is also the authorization
// server, and the stand-in's URL. Edit may change the target's documents.
func setUp(t *testing.T, edit func(resource, server document)) (routes http.Handler, target, standIn string) {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	resource := document{"resource": server.URL + "/mcp", "authorization_servers": []string{server.URL}}
	metadata := document{
		"issuer": server.URL, "authorization_endpoint": server.URL + "/authorize?tenant=1", "token_endpoint": server.URL + "/token",
		"authorization_response_iss_parameter_supported": true,
	}
	edit(resource, metadata)
	mux.HandleFunc(resourcePath+"/mcp", func(w http.ResponseWriter, _ *http.Request) { resource.serve(w) })
	mux.HandleFunc(openIDPath, func(w http.ResponseWriter, _ *http.Request) { metadata.serve(w) })
	u, _ := url.Parse(server.URL + "/mcp")
	standIn = standInURL(httptest.NewRequest(http.MethodGet, "/", nil), serverID(server.URL), "/mcp")
	return New(u, http.DefaultTransport).Wrap(http.NotFoundHandler()), server.URL, standIn
}

func unedited(_, _ document) {}

// get calls the routes in this process.
func get(routes http.Handler, address string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	routes.ServeHTTP(w, httptest.NewRequest(http.MethodGet, address, nil))
	return w
}

// A proxy that is deployed behind the server's public address must leave sign-in alone.
func TestMetadataForAnotherAddressPasses(t *testing.T) {
	const public = "https://mcp.example/mcp"
	routes, target, _ := setUp(t, func(resource, _ document) { resource["resource"] = public })
	got, err := readDocument(get(routes, resourcePath+"/mcp").Body)
	if err != nil || got.text("resource") != public || got.list("authorization_servers")[0] != target {
		t.Error(got, err)
	}
}

func TestChallenges(t *testing.T) {
	target, _ := url.Parse("http://localhost:8080/mcp")
	const ours = `resource_metadata="http://example.com` + resourcePath + `/mcp?q=%22"`
	for sent, want := range map[string]string{
		`Bearer scope="a b", resource_metadata="http://localhost:8080/m", error="x"`: `Bearer scope="a b", ` + ours + `, error="x"`,
		`Bearer resource_metadata=http://127.0.0.1:8080/m`:                           `Bearer ` + ours,
		`Bearer resource_metadata="https://mcp.example/m"`:                           `Bearer resource_metadata="https://mcp.example/m"`,
		`Basic realm="x"`: `Basic realm="x"`,
	} {
		header := http.Header{"Www-Authenticate": {sent}}
		New(target, nil).EditChallenges(header, httptest.NewRequest(http.MethodPost, `/mcp?q="`, nil))
		if got := header.Get("Www-Authenticate"); got != want {
			t.Errorf("%s became %s", sent, got)
		}
	}
}

func TestOnlyTheTargetNamesAuthorizationServers(t *testing.T) {
	routes, target, standIn := setUp(t, unedited)
	got := get(routes, strings.Replace(standIn, serverID(target), serverID("another"), 1)+"/authorize")
	if got.Code != http.StatusBadGateway || !strings.Contains(got.Body.String(), "does not name") {
		t.Error(got.Code, got.Body)
	}
}

func TestCodesGoOnlyToLocalClients(t *testing.T) {
	routes, _, standIn := setUp(t, unedited)
	for client, local := range map[string]bool{
		"http://localhost:1/cb": true, "editor://callback": true,
		"https://site.example/cb": false, "//site.example": false, "HTTPS:site.example": false, `http://site.example\@localhost/`: false,
	} {
		to, _ := url.Parse(get(routes, standIn+"/authorize?redirect_uri="+url.QueryEscape(client)).Header().Get("Location"))
		if kept := to.Query().Get("redirect_uri") == client; kept == local || to.Query().Get("tenant") != "1" {
			t.Errorf("%s was sent on as %s", client, to)
		}
		if got := get(routes, standIn+"/callback/"+encodeSegment(client)+"?code=c"); (got.Code == http.StatusFound) != local {
			t.Errorf("the callback for %s gave %d", client, got.Code)
		}
	}
}

// A client checks the issuer to be sure whose answer it has. The stand-in must not hide a wrong one.
func TestWrongIssuersReachTheClient(t *testing.T) {
	routes, _, standIn := setUp(t, unedited)
	to := get(routes, standIn+"/callback/"+encodeSegment("editor://cb")+"?iss=wrong").Header().Get("Location")
	if to != "editor://cb?iss=wrong" {
		t.Error(to)
	}
	routes, _, standIn = setUp(t, func(_, server document) { server["issuer"] = "wrong" })
	got, err := readDocument(get(routes, strings.Replace(standIn, standInPath, serverPath+standInPath, 1)).Body)
	if err != nil || got.text("issuer") != "wrong" {
		t.Error(got, err)
	}
}
