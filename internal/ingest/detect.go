package ingest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// headSize is how much of an input decides its format.
const headSize = 64 << 10

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

	savedReport = regexp.MustCompile(`^\s*\{\s*"(format_version|diagnosis)"`)
	monitorLine = regexp.MustCompile(`^\s*(\S.*\s+){0,3}?\+?\d{9,}\.\d{6} [\["(]`)
	jsonStart   = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[\[{\]])`)
	curlStart   = regexp.MustCompile(`(?m)^(< )?HTTP/[\d.]+ \d{3}\b`)
	spanKeys    = [][]byte{[]byte(`"SpanContext"`), []byte(`"resourceSpans"`), []byte(`"span_id": "0x`)}
)

// unwrap removes compression, and hands the content to its decoder.
func (in *input) unwrap(src io.Reader, layers int) error {
	r := bufio.NewReaderSize(sticky(src), headSize)
	head, _ := r.Peek(512) // the error comes again with the read that reaches it
	switch {
	case layers > maxWraps:
		return fmt.Errorf("compressed more than %d times", maxWraps)
	case bytes.HasPrefix(head, gzipMagic):
		packed := &counter{r: r}
		plain, err := gzip.NewReader(packed)
		if err != nil {
			return fmt.Errorf("gzip: %w", err)
		}
		return in.unwrap(&expansion{counter{r: plain}, packed}, layers+1)
	case bytes.HasPrefix(head, zstdMagic):
		packed := &counter{r: r}
		plain, err := zstd.NewReader(packed, zstd.WithDecoderMaxWindow(maxRecord), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return fmt.Errorf("zstd: %w", err)
		}
		defer plain.Close()
		return in.unwrap(&expansion{counter{r: plain}, packed}, layers+1)
	case len(head) > 4 && head[0] == protoResourceSpans && hasControl(head):
		return in.readRecords(r, bareLength)
	case len(head) > 4 && head[0] < '\t' && (head[4] == protoResourceSpans || head[4] == '{' || head[4] == 0 || bytes.HasPrefix(head[4:], zstdMagic)) && bytes.Count(head, []byte{0}) < len(head):
		return in.readRecords(r, framedLength)
	}
	return in.readText(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

// hasControl reports whether b has a byte that protobuf tags use and text does not.
func hasControl(b []byte) bool {
	return bytes.ContainsFunc(b, func(c rune) bool { return c < '\t' || '\r' < c && c < 0x1b })
}

func (in *input) readText(src io.Reader) error {
	r := bufio.NewReaderSize(sticky(src), headSize)
	head, _ := r.Peek(headSize)
	first := head[:min(len(head), 1024)]
	switch {
	case savedReport.Match(first):
		return in.readReport(r)
	case monitorLine.Match(first):
		return in.readMonitor(r)
	case bytes.Contains(head, []byte("HTTP/")) && curlStart.Match(head):
	case jsonStart.Match(first) || containsAny(head, spanKeys):
		return in.readJSON(r)
	}
	return in.readTranscript(r)
}

func containsAny(b []byte, parts [][]byte) bool {
	for _, part := range parts {
		if bytes.Contains(b, part) {
			return true
		}
	}
	return false
}

func (in *input) readReport(r io.Reader) error {
	report := new(analyzer.Report)
	if err := json.NewDecoder(io.LimitReader(r, maxLine)).Decode(report); err != nil {
		return fmt.Errorf("a damaged JSON report: %v", err) //nolint:errorlint // half a report is damage, not a cut-off record
	}
	if report.FormatVersion != analyzer.FormatVersion {
		return fmt.Errorf("a report of format version %d, and this mcpdiag reads version %d", report.FormatVersion, analyzer.FormatVersion)
	}
	in.reader.Saved = append(in.reader.Saved, report)
	return nil
}

// sticky makes a reader repeat its first error, which a peek would otherwise swallow.
func sticky(r io.Reader) io.Reader { return &stickyReader{r: r} }

type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

type counter struct {
	r io.Reader
	n int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}

var errExpansion = fmt.Errorf("expands more than %d-fold, past %d MiB; if it is real, decompress it first", maxRatio, maxRecord>>20)

// expansion refuses a decompression bomb.
type expansion struct {
	plain  counter
	packed *counter
}

func (e *expansion) Read(p []byte) (int, error) {
	if e.plain.n > max(maxRecord, maxRatio*e.packed.n) {
		return 0, errExpansion
	}
	return e.plain.Read(p)
}

// eachLine calls visit with each line and its number, until the input should stop.
func (in *input) eachLine(r io.Reader, visit func(line []byte, number int, whole bool)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, headSize), maxLine)
	whole := true
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n, line, err := bufio.ScanLines(data, atEOF)
		whole = n > 0 && data[n-1] == '\n'
		return n, line, err
	})
	n := 0
	for !in.stopped() && lines.Scan() {
		n++
		visit(lines.Bytes(), n, whole)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB", n+1, maxLine>>20)
	}
	return lines.Err()
}
