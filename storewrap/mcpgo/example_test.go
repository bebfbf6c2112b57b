package mcpgo_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap/mcpgo"
)

func Example() {
	handler := httpmw.NewHandler(server.NewStreamableHTTPServer(server.NewMCPServer("shop", "1.0"),
		mcpgo.WithSessionIDManager(&server.InsecureStatefulSessionIdManager{})))

	request := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Mcp-Session-Id", "issued-by-another-instance")
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	fmt.Println(response.Header().Get(diag.HeaderName))
	// Output: exists(id)[miss,opaque]
}
