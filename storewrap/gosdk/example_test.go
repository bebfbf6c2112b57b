package gosdk_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/gosdk"
)

func Example() {
	store := storewrap.Wrap(storewrap.Funcs{
		ReadFunc: func(context.Context, string) ([]byte, bool, error) { return []byte("3 apples"), true, nil },
	}, storewrap.WithSessionPrefix("cart:"))
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "cart"}, func(ctx context.Context, req *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		_, _, err := store.Read(ctx, "cart:"+req.Session.ID())
		return nil, nil, err
	})

	server.AddReceivingMiddleware(gosdk.Link)
	handler := gosdk.NewHandler(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r)
		if calls := w.Header().Get(diag.HeaderName); calls != "" {
			fmt.Println(calls)
		}
	}))
	defer site.Close()
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "buyer"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: site.URL}, nil)
	if err != nil {
		log.Print(err)
		return
	}
	defer session.Close()
	if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "cart"}); err != nil {
		log.Print(err)
	}
	// Output: read(id)=8B
}
