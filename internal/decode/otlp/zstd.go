package otlp

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

var (
	smallFrames, largeFrames = frameDecoder(largeRecord), frameDecoder(limit.Line)
	// oneLargeFrame is held while a frame that expands past largeRecord is in memory.
	oneLargeFrame sync.Mutex
)

func frameDecoder(most uint64) func() (*zstd.Decoder, error) {
	return sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(most), zstd.WithDecoderConcurrency(limit.Workers))
	})
}

func decodeFrame(open func() (*zstd.Decoder, error), frame, dst []byte) ([]byte, error) {
	decompressor, err := open()
	if err != nil {
		return nil, err
	}
	return decompressor.DecodeAll(frame, dst)
}

func tooLarge(err error) bool {
	return errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded)
}

// decompress calls use with the content of a zstd frame.
func (d *decoder) decompress(frame []byte, use func(plain []byte) error) error {
	plain, err := decodeFrame(smallFrames, frame, d.plain[:0])
	d.plain = plain
	if tooLarge(err) {
		oneLargeFrame.Lock()
		defer oneLargeFrame.Unlock()
		plain, err = decodeFrame(largeFrames, frame, nil)
	}
	switch {
	case tooLarge(err):
		d.Input.Stop()
		return fmt.Errorf("it expands past the limit of %d MiB", limit.Line>>20)
	case err != nil:
		return fmt.Errorf("zstd: %w", err)
	}
	if err := d.Input.Expand(len(plain)); err != nil {
		d.Input.Stop()
		return err
	}
	return use(plain)
}
