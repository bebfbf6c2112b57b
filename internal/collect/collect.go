// Package collect receives traces over OTLP/HTTP and keeps them as OTLP JSON Lines.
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

// NewHandler returns a receiver that gives out one line per batch, and answers
// 200 only once out has taken it. It tells failed of each write that fails.
func NewHandler(out io.Writer, failed func(error)) http.Handler {
	uploads := make(chan struct{}, maxUploads)
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+Path, func(w http.ResponseWriter, r *http.Request) {
		media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if media != protobufType && media != jsonType {
			http.Error(w, "send "+protobufType+" or "+jsonType, http.StatusUnsupportedMediaType)
			return
		}
		w.Header().Set("Content-Type", media)
		if encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding != "" && encoding != "identity" && encoding != "gzip" {
			refuse(w, media, http.StatusUnsupportedMediaType, "compress with gzip or not at all")
			return
		}
		select {
		case uploads <- struct{}{}:
			defer func() { <-uploads }()
		case <-time.After(uploadTimeout / 6):
			refuse(w, media, http.StatusServiceUnavailable, "too many uploads at once")
			return
		}
		line, err := decode(w, r, media)
		var tooLarge *http.MaxBytesError
		switch {
		case errors.As(err, &tooLarge) || errors.Is(err, otlpfile.ErrTooLarge):
			refuse(w, media, http.StatusRequestEntityTooLarge, "the batch is larger than 64 MiB, or 256 MiB as JSON")
			return
		case errors.Is(err, os.ErrDeadlineExceeded):
			refuse(w, media, http.StatusServiceUnavailable, "the upload took too long")
			return
		case err != nil:
			refuse(w, media, http.StatusBadRequest, "the body is not an OTLP trace batch in "+media)
			return
		case len(line) > 0:
			if _, err := out.Write(line); err != nil {
				failed(err)
				refuse(w, media, http.StatusServiceUnavailable, "the batch could not be stored")
				return
			}
		}
		if media == jsonType {
			_, _ = io.WriteString(w, "{}")
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Even a refusal reads the body and writes a reply. A test's writer may have no deadlines.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(uploadTimeout))
		_ = control.SetWriteDeadline(time.Now().Add(2 * uploadTimeout))
		mux.ServeHTTP(w, r)
	})
}

// decode returns the batch as a line, or nothing for an empty batch.
func decode(w http.ResponseWriter, r *http.Request, media string) ([]byte, error) {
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
		if k := string(key); k != "resourceSpans" && k != "resource_spans" || j.Next() == jx.Null {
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
func refuse(w http.ResponseWriter, media string, code int, message string) {
	const messageField = 2
	body := protowire.AppendString(protowire.AppendTag(nil, messageField, protowire.BytesType), message)
	if media == jsonType {
		body, _ = json.Marshal(map[string]string{"message": message}) // strings always encode
	}
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
