package decode

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// How much of an input decides its format.
const binaryHead, textHead = 512, 64 << 10

var gzipMagic = []byte{0x1f, 0x8b}

// unwrap removes compression, and hands the content to the reader of its format.
func (r *Reader) unwrap(in *intake.Input, src io.Reader, layers int) error {
	content, head := peek(src, binaryHead)
	switch {
	case layers > limit.Layers:
		return fmt.Errorf("compressed more than %d times", limit.Layers)
	case bytes.HasPrefix(head, gzipMagic):
		plain, err := gzip.NewReader(content)
		if err != nil {
			return fmt.Errorf("gzip: %w", err)
		}
		return r.unwrap(in, expansion{plain, in}, layers+1)
	case bytes.HasPrefix(head, intake.ZstdMagic):
		window := uint64(limit.Window)
		if layers > 0 {
			window = limit.InnerWindow
		}
		plain, err := zstd.NewReader(content, zstd.WithDecoderMaxWindow(window), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return fmt.Errorf("zstd: %w", err)
		}
		defer plain.Close()
		return r.unwrap(in, expansion{plain, in}, layers+1)
	}
	if f := sniff(binaryFormats, head); f != nil {
		return f.read(source{r, in, content})
	}
	src = content
	if hasByteOrderMark(head) {
		src = transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	}
	content, head = peek(src, textHead)
	if f := sniff(textFormats, head); f != nil {
		return f.read(source{r, in, content})
	}
	return readText(source{r, in, content})
}

func hasByteOrderMark(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\ufeff")) || bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

func sniff(formats []format, head []byte) *format {
	for i := range formats {
		if formats[i].sniff(head) {
			return &formats[i]
		}
	}
	return nil
}

// peek returns a reader of all of src, and up to n of its first bytes.
func peek(src io.Reader, n int) (*bufio.Reader, []byte) {
	r := bufio.NewReaderSize(&stickyReader{r: src}, textHead)
	head, _ := r.Peek(n) // the error comes again with the read that reaches it
	return r, head
}

// stickyReader repeats its first error, which a peek would otherwise swallow.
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

// expansion is a decompressor under the limit of its input.
type expansion struct {
	plain io.Reader
	in    *intake.Input
}

func (e expansion) Read(p []byte) (int, error) {
	n, err := e.plain.Read(p)
	return n, cmp.Or(e.in.Expand(n), err)
}
