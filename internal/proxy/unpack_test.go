package proxy_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/mcpdiag/mcpdiag/internal/proxy"
)

type packer interface {
	io.WriteCloser
	Flush() error
}

var packers = []struct {
	encoding string
	open     func(io.Writer) packer
}{
	{"gzip", func(w io.Writer) packer { return gzip.NewWriter(w) }},
	{"deflate", func(w io.Writer) packer { return zlib.NewWriter(w) }},
	{"Deflate", func(w io.Writer) packer { p, _ := flate.NewWriter(w, flate.BestSpeed); return p }},
	{"br", func(w io.Writer) packer { return brotli.NewWriter(w) }},
	{"zstd", func(w io.Writer) packer { p, _ := zstd.NewWriter(w); return p }},
}

func pack(open func(io.Writer) packer, text string) string {
	var packed bytes.Buffer
	w := open(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

// checkPacked has a server send a body in random pieces. It must pass unchanged, with the wanted outcome.
func checkPacked(t *testing.T, status int, contentType, encoding, body, want string) {
	t.Helper()
	target := start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Encoding", encoding)
		w.WriteHeader(status)
		random := rand.New(rand.NewPCG(1, uint64(len(body))))
		for rest := body; rest != ""; {
			n := 1 + random.IntN(len(rest))
			_, _ = io.WriteString(w, rest[:n])
			w.(http.Flusher).Flush()
			rest = rest[n:]
		}
	})
	r := newRig(t, proxy.Config{Target: target.URL}, nil)
	if got := r.post(callOf(1)); got.body != body || got.header.Get("Content-Encoding") != encoding || got.err != nil {
		t.Errorf("the client got %+v", got)
	}
	r.wantCalls(want)
}

func TestJudgesCompressedReplies(t *testing.T) {
	large := `{"jsonrpc":"2.0","id":1,"result":{"text":"` + strings.Repeat("orders ", 50_000) + `","isError":true}}`
	for _, p := range packers {
		t.Run(p.encoding, func(t *testing.T) {
			for _, c := range []struct {
				status                  int
				contentType, text, want string
			}{
				{200, "application/json", resultOf(1), "ok"},
				{200, "application/json", large, "ok tool-error"},
				{200, "application/json", resultOf(2), "misrouted"},
				{200, "text/html", "<h1>Whoops</h1>", "error not-json"},
				{200, "text/event-stream", event(resultOf(1)), "ok"},
				{200, "text/event-stream", ": nothing\n\n", "dropped"},
				{202, "application/json", "", "dropped"},
				{400, "text/plain", "No valid session ID provided", "session-not-found"},
			} {
				checkPacked(t, c.status, c.contentType, p.encoding, pack(p.open, c.text), c.want)
			}
			packed := pack(p.open, large)
			checkPacked(t, 200, "application/json", p.encoding, packed[:len(packed)/2], "error not-json")
		})
	}
}

// One reply's decoder serves the next, whatever state it was left in.
func TestJudgesZstdAfterADamagedReply(t *testing.T) {
	packed := pack(packers[4].open, resultOf(1))
	for cut := len(packed) / 2; cut < len(packed); cut += 7 {
		checkPacked(t, 200, "application/json", "zstd", packed[:cut]+strings.Repeat("?", len(packed)), "error not-json")
		checkPacked(t, 200, "application/json", "zstd", packed, "ok")
	}
}

func TestOddEncodings(t *testing.T) {
	checkPacked(t, 200, "application/json", "gzip, br", pack(packers[3].open, pack(packers[0].open, resultOf(1))), "ok")
	checkPacked(t, 200, "application/json", "gzip", resultOf(1), "error not-json")
	checkPacked(t, 202, "application/json", "gzip", "", "dropped")
	checkPacked(t, 200, "application/json", "private", "????", "compressed")
}

// The next call goes ahead only if the proxy reads the question before the stream ends.
func TestReadsCompressedStreamsAsTheyPass(t *testing.T) {
	for _, p := range packers {
		t.Run(p.encoding, func(t *testing.T) {
			target := start(t, func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); string(body) == callOf(2) {
					stream(w, event(resultOf(2)))
					return
				}
				var packed bytes.Buffer
				packer := p.open(&packed)
				_, _ = io.WriteString(packer, event(question))
				_ = packer.Flush()
				w.Header().Set("Content-Encoding", p.encoding)
				stream(w, packed.String())
				<-r.Context().Done()
			})
			r := newRig(t, proxy.Config{Target: target.URL, Serialize: true, MaxWait: never}, func(p *proxy.Proxy) { p.SetMoment(0) })
			leave := r.listen(r.request(context.Background(), callOf(1)))
			r.post(callOf(2))
			leave()
			r.wantCalls("ok", "client-left")
		})
	}
}
