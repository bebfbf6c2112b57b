package proxy

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// A body may unpack to maxBody, or to maxRatio times its size. Gzip cannot exceed that ratio.
	maxRatio     = 1100
	maxEncodings = 3
)

// errCannotUnpack means that the proxy gave up on a body which may be sound.
var errCannotUnpack = errors.New("unknown encoding, or too large to unpack")

// unpacker decompresses a body as its pieces pass. Decompressors pull their
// input, so one runs as a coroutine: feed returns once all that a piece holds
// has been shown, and so before the client can react to it.
type unpacker struct {
	encodings []string
	show      func(plain []byte)

	piece            []byte
	packed, unpacked int64
	resume           func() (struct{}, bool) // nil before the first piece
	stop             func()
	awaitPiece       func(struct{}) bool
	closed           bool
	err              error
}

// newUnpacker takes the values of Content-Encoding.
func newUnpacker(header []string, show func(plain []byte)) *unpacker {
	names := strings.FieldsFunc(strings.ToLower(strings.Join(header, ",")), func(c rune) bool { return c == ',' || c == ' ' })
	return &unpacker{encodings: names, show: show}
}

func (u *unpacker) feed(piece []byte) {
	if u.resume == nil {
		u.resume, u.stop = iter.Pull(func(yield func(struct{}) bool) {
			u.awaitPiece = yield
			u.err = u.run()
		})
	}
	u.piece = piece
	u.packed += int64(len(piece))
	u.resume()
}

// close ends the input, and returns what was wrong with it.
func (u *unpacker) close() error {
	if u.stop != nil {
		u.stop()
	}
	return u.err
}

func (u *unpacker) run() error {
	if len(u.encodings) > maxEncodings {
		return errCannotUnpack
	}
	var body io.Reader = u
	for _, name := range slices.Backward(u.encodings) {
		plain, err := decompress(name, body)
		if err != nil {
			return err
		}
		defer plain.Close()
		body = plain
	}
	_, err := io.Copy(u, body)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return errCannotUnpack
	}
	return err
}

// Read gives the decompressor its input.
func (u *unpacker) Read(p []byte) (int, error) {
	for len(u.piece) == 0 {
		if u.closed || !u.awaitPiece(struct{}{}) {
			u.closed = true
			return 0, io.EOF
		}
	}
	n := copy(p, u.piece)
	u.piece = u.piece[n:]
	return n, nil
}

// Write takes the decompressor's output.
func (u *unpacker) Write(plain []byte) (int, error) {
	u.unpacked += int64(len(plain))
	if u.unpacked > max(maxBody, maxRatio*u.packed) {
		return 0, errCannotUnpack
	}
	u.show(plain)
	return len(plain), nil
}

func decompress(encoding string, packed io.Reader) (io.ReadCloser, error) {
	switch encoding {
	case "identity":
		return io.NopCloser(packed), nil
	case "gzip", "x-gzip":
		return gzip.NewReader(packed)
	case "deflate":
		// The standard asks for a zlib header. Some servers leave it out, and clients cope.
		buffered := bufio.NewReader(packed)
		start, _ := buffered.Peek(1) // an error comes again with the next read
		if len(start) == 1 && start[0]&0x0f == 8 {
			return zlib.NewReader(buffered)
		}
		return flate.NewReader(buffered), nil
	case "br":
		return io.NopCloser(brotli.NewReader(packed)), nil
	case "zstd":
		return openZstd(packed)
	}
	return nil, errCannotUnpack
}

// spareZstd holds idle decoders. However short a streamed reply is, its decoder needs a window of megabytes.
var spareZstd sync.Pool

// zstdReader is a decoder that becomes spare when it is closed.
type zstdReader struct{ *zstd.Decoder }

func openZstd(packed io.Reader) (io.ReadCloser, error) {
	spare, found := spareZstd.Get().(*zstd.Decoder)
	if found {
		return zstdReader{spare}, spare.Reset(packed)
	}
	decoder, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxBody))
	return zstdReader{decoder}, err
}

func (r zstdReader) Close() error {
	defer spareZstd.Put(r.Decoder)
	return r.Reset(nil)
}
