package interop_test

// These imports keep the newest releases of the root module's libraries in go.mod.
import (
	_ "github.com/alexedwards/scs/v2"
	_ "github.com/felixge/httpsnoop"
	_ "github.com/go-faster/jx"
	_ "github.com/gorilla/sessions"
	_ "github.com/klauspost/compress/zstd"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/schollz/progressbar/v3"
	_ "github.com/spf13/cobra"
	_ "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	_ "go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	_ "go.opentelemetry.io/otel/sdk/metric"
)
