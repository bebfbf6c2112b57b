// Package otlpfile writes traces as OTLP JSON Lines.
package otlpfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Line encodes a batch as one line.
func Line(data *tracepb.TracesData) ([]byte, error) {
	message, err := proto.Marshal(data)
	if err != nil {
		return nil, err
	}
	return Transcode(message)
}

// Compact makes one line of a JSON document.
func Compact(text []byte) ([]byte, error) {
	line := bytes.NewBuffer(make([]byte, 0, len(text)+1))
	if err := json.Compact(line, text); err != nil {
		return nil, err
	}
	return append(line.Bytes(), '\n'), nil
}

// File appends whole lines, or nothing. It is safe for concurrent use.
type File struct {
	mu   sync.Mutex
	file *os.File
}

// Open opens or creates a file that only its owner can read. It removes a last
// line that a crash cut short, which was never acknowledged.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if err := mend(file); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{file: file}, nil
}

// lineStart begins the lines of every signal.
const lineStart = `{"resource`

var errForeign = errors.New("exists and is not OTLP JSON Lines, so it is left alone")

func mend(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	head := make([]byte, min(info.Size(), int64(len(lineStart))))
	if _, err := file.ReadAt(head, 0); err != nil {
		return err
	}
	if !strings.HasPrefix(lineStart, string(head)) {
		return errForeign
	}
	if err := file.Chmod(0o600); err != nil {
		return err
	}
	for window := int64(64 << 10); ; window *= 4 {
		from := max(0, info.Size()-window)
		end := make([]byte, info.Size()-from)
		if _, err := file.ReadAt(end, from); err != nil {
			return err
		}
		cut := bytes.LastIndexByte(end, '\n') + 1
		switch {
		case cut == 0 && from > 0 && window > maxLine:
			return errForeign
		case cut == 0 && from > 0:
		case cut == len(end):
			return nil
		case json.Valid(end[cut:]):
			_, err := file.WriteString("\n")
			return err
		default:
			return file.Truncate(from + int64(cut))
		}
	}
}

// Write appends a line. After an error, such as a full disk, the file is as it was.
func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.file.Write(line)
	if err == nil {
		return n, nil
	}
	if end, seekErr := f.file.Seek(0, io.SeekEnd); seekErr == nil && n > 0 {
		_ = f.file.Truncate(end - int64(n)) // the write's error is the one to report
	}
	return 0, err
}

// Close closes the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.file.Close()
}

// NewExporter returns a span exporter that gives w a line for each batch.
func NewExporter(w io.Writer) *otlptrace.Exporter { return otlptrace.NewUnstarted(client{w}) }

type client struct{ w io.Writer }

func (client) Start(context.Context) error { return nil }
func (client) Stop(context.Context) error  { return nil }

func (c client) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	line, err := Line(&tracepb.TracesData{ResourceSpans: spans})
	if err == nil {
		_, err = c.w.Write(line)
	}
	return err
}
