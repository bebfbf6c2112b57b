package realtest

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestNginxAppliesItsDirectives(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Seen", r.Header.Get("Added")) }))
	defer server.Close()
	url := Nginx(t, server.URL+"/mcp", "proxy_set_header Added yes;")
	for range 3 {
		response, err := http.Get(url)
		must(t, err)
		response.Body.Close()
		if response.Header.Get("Seen") != "yes" {
			t.Errorf("got %s with %v", response.Status, response.Header)
		}
	}
}
