package scswrap_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/alexedwards/scs/v2"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap/scswrap"
)

func ExampleWrap() {
	manager := scs.New()
	manager.Store = scswrap.Wrap(manager.Store)
	handler := httpmw.NewHandler(manager.LoadAndSave(http.NotFoundHandler()), httpmw.WithToken("s3cret"))

	request, response := httptest.NewRequest(http.MethodPost, "/mcp", nil), httptest.NewRecorder()
	request.Header.Set(httpmw.TokenHeader, "s3cret") // a cookie session shows only to the token's holder
	request.AddCookie(&http.Cookie{Name: "session", Value: "expired"})
	handler.ServeHTTP(response, request)
	fmt.Println(response.Header().Get(diag.HeaderName))
	// Output: read(k1)[miss]
}
