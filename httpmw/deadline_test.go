package httpmw_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

func TestWriteTimeoutIsNeverOK(t *testing.T) {
	const timeout, answer = 20 * time.Millisecond, `{"jsonrpc":"2.0","id":1,"result":{}}`
	for name, tc := range map[string]struct {
		stream, extends bool
		want            analyzer.Verdict
	}{
		"a stream is cut off":            {stream: true, want: analyzer.Fault},
		"a JSON reply is cut off":        {want: analyzer.Unknown},
		"the handler lifts its deadline": {extends: true, want: analyzer.OK},
	} {
		recorder := spantest.New(t)
		server := httptest.NewUnstartedServer(httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			control := http.NewResponseController(w)
			if tc.extends {
				_ = control.SetWriteDeadline(time.Time{})
			}
			time.Sleep(3 * timeout)
			if !tc.stream {
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, answer)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: "+answer+"\n\n")
			_ = control.Flush()
		}), httpmw.WithTracerProvider(recorder.Provider)))
		server.Config.WriteTimeout = timeout
		server.Start()
		response, err := server.Client().Post(server.URL, "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		if err == nil {
			response.Body.Close()
		}
		server.Close()
		report := recorder.Analyze(t)
		if report.Verdict != tc.want || (err == nil) != tc.extends {
			t.Errorf("%s: %s: %s; the client got %v", name, report.Verdict, report.Headline, err)
		}
	}
}
