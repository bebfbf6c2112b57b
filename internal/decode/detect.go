package decode

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync/atomic"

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
	monitorLine = regexp.MustCompile(`(?m)^\+?\d{9,}\.\d{6} (\[\d+ \S+\] |\(db \d+\) )?"`)
	jsonStart   = regexp.MustCompile(`^[\s\[]*\{\s*["}]`)
	curlStart   = regexp.MustCompile(`(?m)^(([\d:.]+ )?< )?HTTP/[\d.]+ \d{3}\b`)
	spanKeys    = [][]byte{stdouttraceKey, []byte(`"resourceSpans"`), []byte(`"span_id": "0x`)}
)

// unwrap removes compression, and hands the content to its decoder.
func (in *input) unwrap(src io.Reader, layers int) error {
	r := bufio.NewReaderSize(sticky(src), headSize)
	head, _ := r.Peek(512) // the error comes again with the read that reaches it
	switch {
	case layers > maxWraps:
		return fmt.Errorf("compressed more than %d times", maxWraps)
	case bytes.HasPrefix(head, gzipMagic):
		plain, err := gzip.NewReader(r)
		if err != nil {
			return fmt.Errorf("gzip: %w", err)
		}
		return in.unwrap(expansion{plain, in}, layers+1)
	case bytes.HasPrefix(head, zstdMagic):
		plain, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(maxRecord), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return fmt.Errorf("zstd: %w", err)
		}
		defer plain.Close()
		return in.unwrap(expansion{plain, in}, layers+1)
	case len(head) > 4 && head[0] == protoResourceSpans && hasControl(head):
		return in.readRecords(r, bareLength)
	case len(head) > 4 && head[0] < '\t' && (head[4] == protoResourceSpans || head[4] == '{' || head[4] == 0 || bytes.HasPrefix(head[4:], zstdMagic)) && len(bytes.TrimLeft(head[:4], "\x00")) > 0:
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
		return errors.New("a damaged JSON report") // the parser's message may quote the input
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

// counter counts the bytes written to it.
type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

var errExpansion = fmt.Errorf("expands more than %d-fold, past %d MiB; if it is real, decompress it first", maxRatio, maxRecord>>20)

// expand accounts for decompressed bytes, of any layer, and refuses a bomb.
func (in *input) expand(n int) error {
	if in.expanded.Add(int64(n)) > max(maxRecord, maxRatio*in.size.Load()) {
		return errExpansion
	}
	return nil
}

// expansion is a decompressor under the limit of its input.
type expansion struct {
	plain io.Reader
	in    *input
}

func (e expansion) Read(p []byte) (int, error) {
	n, err := e.plain.Read(p)
	return n, cmp.Or(e.in.expand(n), err)
}

// eachLine calls visit with each line, until the input should stop. A line is
// whole if a newline ends it.
func (d *decoder) eachLine(r *bufio.Reader, visit func(line []byte, whole bool)) error {
	defer d.in.keep(d)
	var long []byte // a line that the buffer does not hold
	for !d.in.stopped() {
		line, err := r.ReadSlice('\n')
		if full := errors.Is(err, bufio.ErrBufferFull); full || len(long) > 0 {
			if long = append(long, line...); len(long) > maxLine {
				return fmt.Errorf("line %d is longer than %d MiB", d.line+1, maxLine>>20)
			} else if full {
				continue
			}
			line, long = long, long[:0]
		}
		if d.line++; len(line) > 0 {
			visit(bytes.TrimRight(line, "\r\n"), err == nil)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if d.pending+d.history.Ops.Len()+d.history.Requests.Len() > 1<<12 {
			d.in.keep(d)
		}
	}
	return nil
}
