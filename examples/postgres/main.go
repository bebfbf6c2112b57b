// Postgres is an MCP server that keeps typed sessions in a jsonb column. Its
// responses have the X-Mcp-Diag header. See examples/server for exporting spans.
//
//	go run ./examples/postgres -primary postgres://localhost/carts -standby postgres://localhost:5433/carts
//
// A standby that lags gives stale reads. Without -optimistic, calls that overlap lose updates.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// newHandler is the whole integration.
func newHandler(inner store) http.Handler {
	observed := storewrap.WrapTyped(inner, storewrap.Typed[*Cart]{
		Content:  func(c *Cart) any { return c.Items },
		Conflict: errOutdated,
	})
	return httpmw.NewHandler(app{observed})
}

func main() {
	addr := flag.String("listen", "localhost:8080", "`address` to serve on")
	primary := flag.String("primary", "", "`URL` of the database; the default is what the PG variables say")
	standby := flag.String("standby", "", "`URL` of a standby to read from")
	optimistic := flag.Bool("optimistic", false, "refuse to save a cart that has changed since it was loaded")
	flag.Parse()
	inner, err := connect(context.Background(), *primary, cmp.Or(*standby, *primary))
	if err != nil {
		log.Fatal(err)
	}
	inner.optimistic = *optimistic
	handler := newHandler(inner)
	http.Handle("POST /mcp", handler)
	http.Handle("DELETE /mcp", handler)
	log.Printf("serving http://%s/mcp", *addr)
	log.Fatal((&http.Server{Addr: *addr, ReadTimeout: time.Minute}).ListenAndServe())
}

func connect(ctx context.Context, primaryURL, readerURL string) (carts, error) {
	primary, primaryErr := pgxpool.New(ctx, primaryURL)
	reader, readerErr := pgxpool.New(ctx, readerURL)
	if err := errors.Join(primaryErr, readerErr); err != nil {
		return carts{}, err
	}
	_, err := primary.Exec(ctx, schema)
	return carts{primary: primary, reader: reader}, err
}
