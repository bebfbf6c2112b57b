package gorillawrap_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gorilla/securecookie"
	"github.com/gorilla/sessions"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap/gorillawrap"
)

func ExampleWrap() {
	store := gorillawrap.Wrap(sessions.NewCookieStore(securecookie.GenerateRandomKey(32)))
	handler := httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, _ := store.Get(r, "app")
		session.Values["user"] = "ada"
		if err := session.Save(r, w); err != nil {
			http.Error(w, "cannot save the session", http.StatusInternalServerError)
		}
	}), httpmw.WithToken("s3cret"))

	request, response := httptest.NewRequest(http.MethodPost, "/mcp", nil), httptest.NewRecorder()
	request.Header.Set(httpmw.TokenHeader, "s3cret") // a cookie session shows only to the token's holder
	handler.ServeHTTP(response, request)
	fmt.Println(response.Header().Get(diag.HeaderName))
	// Output: write(k1)=14B[opaque]
}
