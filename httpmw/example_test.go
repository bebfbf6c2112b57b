package httpmw_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func ExampleNewHandler() {
	store := storewrap.Wrap(replica) // a session store whose reads lag
	handler := httpmw.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ctx, id := r.Context(), r.Header.Get("Mcp-Session-Id")
		_, _, _ = store.Read(ctx, id)
		_ = store.Write(ctx, id, make([]byte, 42533), 0)
		_, _, _ = store.Read(ctx, id)
	}))

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
	r.Header.Set("Mcp-Session-Id", "abc")
	handler.ServeHTTP(w, r)
	fmt.Println(w.Header().Get("X-Mcp-Diag"))
	// Output: read(id)=142B write(id)=42533B read(id)=142B[stale]
}

func ExampleJSONErrors() {
	handler := httpmw.JSONErrors(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted) // the reply was lost
	}))

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)))
	fmt.Println(w.Code, w.Body)
	// Output: 200 {"jsonrpc":"2.0","id":2,"error":{"code":-32603,"message":"The server accepted the request but produced no response"}}
}
