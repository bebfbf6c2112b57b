package httpmw_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/httpmw"
)

const tool = `{"name":"search_orders","description":"Finds orders by customer, state and date.","inputSchema":{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}}`

// benchmarkReply sends a reply in the given writes. The logger makes the
// middleware judge the reply.
func benchmarkReply(b *testing.B, contentType string, writes ...[]byte) {
	h := httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		for _, p := range writes {
			_, _ = w.Write(p)
		}
	}), quiet)
	size := 0
	for _, p := range writes {
		size += len(p)
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	body := strings.NewReader(call)
	r := httptest.NewRequest(http.MethodPost, "/", body)
	b.ResetTimer()
	for range b.N {
		body.Reset(call)
		h.ServeHTTP(&httptest.ResponseRecorder{}, r) // with no Body, it keeps nothing
	}
}

func BenchmarkReply(b *testing.B) {
	for name, size := range map[string]int{"42KB": 42_533, "10MB": 10 << 20} {
		tools := `{"tools":[` + strings.Repeat(tool+",", size/len(tool)) + tool + `]}`
		text := `{"text":"` + strings.Repeat(`A line of a file, with a \"quote\" in it.\n`, size/43) + `"}`
		for shape, body := range map[string]string{
			"id first":      `{"id":7,"result":` + tools + `}`,
			"id last":       `{"result":` + tools + `,"id":7}`,
			"id last, text": `{"result":` + text + `,"id":7}`,
		} {
			b.Run(name+"/"+shape, func(b *testing.B) { benchmarkReply(b, jsonType, []byte(body)) })
		}
	}
}

func BenchmarkStreamOf10000Events(b *testing.B) {
	event := []byte("event: message\nid: 12\n" + `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":7,"progress":50,"total":100}}` + "\n\n")
	benchmarkReply(b, sseType, append(slices.Repeat([][]byte{event}, 10_000), []byte(replyEvent))...)
}
