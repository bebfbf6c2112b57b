module github.com/mcpdiag/mcpdiag/storewrap/gosdk

go 1.23.0

// Only a clone uses this line. Others get the required commit of the main module,
// so raise that when this adapter comes to need a newer one.
replace github.com/mcpdiag/mcpdiag => ../..

require (
	github.com/mcpdiag/mcpdiag v0.0.0-20270104144336-eca6c85a8ab0
	github.com/modelcontextprotocol/go-sdk v1.1.0
	go.opentelemetry.io/otel/trace v1.25.0
)

require (
	github.com/go-logr/logr v1.4.1 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/google/jsonschema-go v0.3.0 // indirect
	github.com/klauspost/cpuid/v2 v2.2.10 // indirect
	github.com/yosida95/uritemplate/v3 v3.0.2 // indirect
	github.com/zeebo/xxh3 v1.1.0 // indirect
	go.opentelemetry.io/otel v1.25.0 // indirect
	go.opentelemetry.io/otel/metric v1.25.0 // indirect
	golang.org/x/oauth2 v0.30.0 // indirect
	golang.org/x/sys v0.30.0 // indirect
)
