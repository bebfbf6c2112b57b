package otelsetup_test

import (
	"context"
	"log"
	"net/http"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/httpmw/otelsetup"
)

func ExampleStart() {
	shutdown, err := otelsetup.Start()
	if err != nil {
		log.Fatal(err)
	}
	var mcp http.Handler // your server
	log.Print(http.ListenAndServe("localhost:8080", httpmw.NewHandler(mcp)))
	log.Print(shutdown(context.Background()))
}
