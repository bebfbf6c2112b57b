// Package collect receives traces over OTLP/HTTP and OTLP/gRPC, and keeps them as OTLP JSON Lines.
package collect

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

const (
	// MaxBody is the largest batch, before and after decompression.
	MaxBody = 64 << 20
	// Path is where exporters post traces.
	Path = "/v1/traces"

	maxUploads    = 8 // in memory at once
	uploadTimeout = 30 * time.Second
	protobufType  = "application/x-protobuf"
	jsonType      = "application/json"
)

// Receiver gives out one line per batch, and acknowledges a batch only once its line has been taken.
type Receiver struct {
	out     io.Writer
	refused func(error)
	uploads chan struct{}
	mux     *http.ServeMux
}

// NewReceiver returns a receiver that writes to out. It tells refused of each batch that it turns away.
func NewReceiver(out io.Writer, refused func(error)) *Receiver {
	c := &Receiver{out: out, refused: refused, uploads: make(chan struct{}, maxUploads), mux: http.NewServeMux()}
	c.mux.HandleFunc("POST "+Path, c.post)
	return c
}

// NewHandler returns the HTTP side of a new receiver.
func NewHandler(out io.Writer, refused func(error)) http.Handler { return NewReceiver(out, refused) }

// Handle serves one more route beside the traces.
func (c *Receiver) Handle(pattern string, handler http.Handler) { c.mux.Handle(pattern, handler) }

func (c *Receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Even a refusal reads the body and writes a reply. A test's writer may have no deadlines.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(uploadTimeout))
	_ = control.SetWriteDeadline(time.Now().Add(2 * uploadTimeout))
	c.mux.ServeHTTP(w, r)
}

// refusal is why a batch was turned away.
type refusal struct {
	status  int
	message string // for the exporter
	cause   error  // of a failed write
}

func (r *refusal) Error() string {
	if r.cause != nil {
		return r.message + ": " + r.cause.Error()
	}
	return r.message
}

func (c *Receiver) post(w http.ResponseWriter, r *http.Request) {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	why := c.receive(w, r, media)
	if why != nil {
		c.refused(why)
		refuse(w, media, why)
		return
	}
	w.Header().Set("Content-Type", media)
	if media == jsonType {
		_, _ = io.WriteString(w, "{}")
	}
}

func (c *Receiver) receive(w http.ResponseWriter, r *http.Request, media string) *refusal {
	if media != protobufType && media != jsonType {
		return &refusal{status: http.StatusUnsupportedMediaType, message: "send " + protobufType + " or " + jsonType}
	}
	if !slices.Contains([]string{"", "identity", "gzip"}, strings.ToLower(r.Header.Get("Content-Encoding"))) {
		return &refusal{status: http.StatusUnsupportedMediaType, message: "compress with gzip or not at all"}
	}
	return c.store(media, func() ([]byte, error) { return readLine(w, r, media) })
}

// store waits for room in memory, reads a batch as a line, and passes it on.
func (c *Receiver) store(media string, read func() ([]byte, error)) *refusal {
	select {
	case c.uploads <- struct{}{}:
		defer func() { <-c.uploads }()
	case <-time.After(uploadTimeout / 6):
		return &refusal{status: http.StatusServiceUnavailable, message: "too many uploads at once"}
	}
	line, err := read()
	var tooLarge *http.MaxBytesError
	switch {
	case errors.As(err, &tooLarge) || errors.Is(err, otlpfile.ErrTooLarge):
		return &refusal{status: http.StatusRequestEntityTooLarge, message: "the batch is larger than 64 MiB, or 256 MiB as JSON"}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &refusal{status: http.StatusServiceUnavailable, message: "the upload took too long"}
	case err != nil:
		return &refusal{status: http.StatusBadRequest, message: "the body is not an OTLP trace batch in " + media}
	case len(line) == 0:
		return nil
	}
	if _, err := c.out.Write(line); err != nil {
		return &refusal{status: http.StatusServiceUnavailable, message: "the batch could not be stored", cause: err}
	}
	return nil
}

// readLine returns the batch as a line, or nothing for an empty batch.
func readLine(w http.ResponseWriter, r *http.Request, media string) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, &http.MaxBytesError{Limit: MaxBody}
	}
	body := http.MaxBytesReader(w, r.Body, MaxBody)
	if strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		plain, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = http.MaxBytesReader(w, plain, MaxBody)
	}
	raw, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	if media == protobufType {
		return otlpfile.Transcode(raw)
	}
	return spansLine(raw)
}

var errNotBatch = errors.New("not a batch")

// spansLine keeps only the spans of a JSON batch, so that every line of the file begins alike.
func spansLine(batch []byte) (line []byte, err error) {
	j := jx.DecodeBytes(batch)
	err = j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		k := string(key)
		if k != "resourceSpans" && k != "resource_spans" || j.Next() == jx.Null {
			return j.Skip()
		}
		if j.Next() != jx.Array || line != nil {
			return errNotBatch
		}
		spans, err := j.Raw()
		line = slices.Concat([]byte(`{"resourceSpans":`), spans, []byte("}\n"))
		return err
	})
	switch {
	case err != nil || j.Skip() != io.EOF: //nolint:errorlint // jx returns it bare at the end of the input
		return nil, errNotBatch
	case bytes.IndexByte(line, '\n') < len(line)-1:
		return otlpfile.Compact(line)
	}
	return line, nil
}

// refuse answers with the Status message that OTLP asks for. Exporters retry a 503.
func refuse(w http.ResponseWriter, media string, why *refusal) {
	const messageField = 2
	var body []byte
	switch media {
	case protobufType:
		body = protowire.AppendString(protowire.AppendTag(nil, messageField, protowire.BytesType), why.message)
	case jsonType:
		body, _ = json.Marshal(map[string]string{"message": why.message}) // strings always encode
	default:
		http.Error(w, why.message, why.status)
		return
	}
	w.Header().Set("Content-Type", media)
	w.WriteHeader(why.status)
	_, _ = w.Write(body)
}
