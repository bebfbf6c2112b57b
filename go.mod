module github.com/mcpdiag/mcpdiag

go 1.23

// Each of these raises the version of everyone who imports this module, so it is
// the oldest that works. A clone builds with newer ones: see go.work.
require (
	al.essio.dev/pkg/shellescape v1.5.1
	github.com/VictoriaMetrics/easyproto v1.2.0
	github.com/alexedwards/scs/v2 v2.5.0
	github.com/anishathalye/porcupine v1.0.0
	github.com/fatih/color v1.16.0
	github.com/felixge/httpsnoop v1.0.4
	github.com/go-faster/jx v1.1.0
	github.com/go-redsync/redsync/v4 v4.11.0
	github.com/gofrs/flock v0.12.1
	github.com/gorilla/securecookie v1.1.1
	github.com/gorilla/sessions v1.2.0
	github.com/klauspost/compress v1.17.4
	github.com/mitchellh/go-wordwrap v1.0.1
	github.com/redis/go-redis/v9 v9.0.5
	github.com/rogpeppe/go-internal v1.12.0
	github.com/schollz/progressbar/v3 v3.14.1
	github.com/spf13/cobra v1.8.0
	github.com/spf13/pflag v1.0.5
	github.com/zeebo/xxh3 v1.1.0
	go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp v0.46.1
	go.opentelemetry.io/otel v1.25.0
	go.opentelemetry.io/otel/exporters/otlp/otlptrace v1.21.0
	go.opentelemetry.io/otel/exporters/stdout/stdouttrace v1.20.0
	go.opentelemetry.io/otel/metric v1.25.0
	go.opentelemetry.io/otel/sdk v1.25.0
	go.opentelemetry.io/otel/sdk/metric v1.25.0
	go.opentelemetry.io/otel/trace v1.25.0
	go.opentelemetry.io/proto/otlp v1.1.0
	golang.org/x/term v0.18.0
	golang.org/x/text v0.14.0
	google.golang.org/protobuf v1.33.0
)

require github.com/andybalholm/brotli v1.0.4

require (
	github.com/golang/protobuf v1.5.4 // indirect
	golang.org/x/tools v0.6.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20240102182953-50ed04b92917 // indirect
)

require (
	github.com/cespare/xxhash/v2 v2.2.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/go-faster/errors v0.6.1 // indirect
	github.com/go-logr/logr v1.4.1 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/hashicorp/errwrap v1.1.0 // indirect
	github.com/hashicorp/go-multierror v1.1.1 // indirect
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/klauspost/cpuid/v2 v2.2.10 // indirect
	github.com/mattn/go-colorable v0.1.13 // indirect
	github.com/mattn/go-isatty v0.0.20 // indirect
	github.com/mitchellh/colorstring v0.0.0-20190213212951-d06e56a500db // indirect
	github.com/rivo/uniseg v0.4.4 // indirect
	github.com/segmentio/asm v1.2.0 // indirect
	golang.org/x/net v0.23.0 // indirect
	golang.org/x/sys v0.30.0 // indirect
	google.golang.org/grpc v1.60.1
)
