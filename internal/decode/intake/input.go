package intake

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// Input is one file on its way into the evidence. Its decoders may run in parallel.
type Input struct {
	Name string
	// Number is its place among the inputs, from 1.
	Number int

	evidence   *Evidence
	size       atomic.Int64 // bytes read from the file
	compressed atomic.Bool
	broken     atomic.Bool // nothing more should be read from the file
	refused    atomic.Bool // nor should what was read be decoded

	// Guarded by evidence.mu.
	expanded allowance // of the bytes that decompression makes
	steps    allowance
	strict   bool
	problems []problem
	strays   []problem
}

// Open begins an input.
func (e *Evidence) Open(name string) *Input {
	e.inputs++
	return &Input{
		Name: name, Number: e.inputs, evidence: e,
		expanded: allowance{perByte: limit.BytesPerByte, free: limit.FreeBytes},
		steps:    allowance{perByte: limit.StepsPerByte, free: limit.FreeSteps},
	}
}

// ParsesAll returns [Evidence.ParseAll].
func (in *Input) ParsesAll() bool { return in.evidence.ParseAll }

// Place is a line of text or a record of a binary file, from 1. The zero value is the whole input.
type Place struct {
	Unit   string
	Number int
	// Last says that nothing follows it in the file.
	Last bool
}

// Line returns the place of a line.
func Line(number int, last bool) Place { return Place{"line", number, last} }

type problem struct {
	Place
	err error
}

// ErrRefused unwinds a decoder once a limit is passed. The limit has been reported already.
var ErrRefused = errors.New("past a limit")

// Problem reports damage. At the last place, io.ErrUnexpectedEOF is no damage,
// since a cut-off record is normal in a file that is still being written.
func (in *Input) Problem(at Place, err error) {
	in.evidence.mu.Lock()
	defer in.evidence.mu.Unlock()
	if errors.Is(err, ErrRefused) {
		return
	}
	in.problems = append(in.problems, problem{at, err})
	if len(in.problems) >= limit.Damage {
		in.Stop()
	}
}

// Stop ends the reading of the file. What was read before is still decoded.
func (in *Input) Stop() { in.broken.Store(true) }

// Stopped reports whether reading should end.
func (in *Input) Stopped() bool { return in.broken.Load() || in.Refused() }

// Refused reports whether the input holds more than it may, so that decoding should end too.
func (in *Input) Refused() bool { return in.refused.Load() || in.evidence.Full() }

// Write counts the bytes of the file, as they are before decompression.
func (in *Input) Write(p []byte) (int, error) {
	in.size.Add(int64(len(p)))
	return len(p), nil
}

var (
	errExpansion = fmt.Errorf("expands more than %d-fold, past %d MiB; if it is real, decompress it first", limit.BytesPerByte, limit.FreeBytes>>20)
	errTooDense  = fmt.Errorf("expands to more than %d lines and records for each byte; if it is real, decompress it first", limit.StepsPerByte)
)

// Expand counts decompressed bytes, of any layer, and fails for a bomb.
func (in *Input) Expand(n int) error {
	in.compressed.Store(true)
	in.evidence.mu.Lock()
	defer in.evidence.mu.Unlock()
	size := in.size.Load()
	if !in.expanded.spend(int64(n), size) {
		return errExpansion
	}
	in.expanded.settle(size)
	return nil
}

// CaughtUp says that most of what was read has been decoded. The steps that those
// bytes allowed then lapse, so that padding cannot pay for a bomb behind it.
func (in *Input) CaughtUp() {
	if !in.compressed.Load() {
		return
	}
	in.evidence.mu.Lock()
	defer in.evidence.mu.Unlock()
	in.steps.settle(in.size.Load())
}

// Reserve counts memory that a decoder is about to take, or with a negative
// size gives back. It returns ErrRefused if there is no room.
func (in *Input) Reserve(size int64) error {
	in.evidence.mu.Lock()
	defer in.evidence.mu.Unlock()
	return in.charge(size, 0)
}

// charge counts memory and steps against the limits. It needs evidence.mu.
func (in *Input) charge(memory, steps int64) error {
	e := in.evidence
	e.memory += memory
	switch most := cmp.Or(e.MaxMemory, limit.Memory); {
	case in.Refused():
	case e.memory > most:
		e.full.Store(true)
		in.problems = append(in.problems, problem{err: fmt.Errorf("the evidence needs more than %d MiB of memory; analyze a shorter period", most>>20)})
	case !in.steps.spend(steps, in.size.Load()):
		in.refused.Store(true)
		in.problems = append(in.problems, problem{err: errTooDense})
	default:
		return nil
	}
	return ErrRefused
}

// Close files the input's problems, once its decoders have ended.
func (in *Input) Close() {
	e, problems := in.evidence, in.problems
	if in.strict {
		problems = append(problems, in.strays...)
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.Number, b.Number) })
	for _, p := range problems[:min(len(problems), limit.Damage)] {
		switch {
		case p.Last && errors.Is(p.err, io.ErrUnexpectedEOF):
			e.Notify("%s: the last record is cut off; all before it was read", in.Name)
		case p.Number > 0:
			e.Damage = append(e.Damage, fmt.Errorf("%s: %s %d: %w", in.Name, p.Unit, p.Number, p.err))
		default:
			e.Damage = append(e.Damage, fmt.Errorf("%s: %w", in.Name, p.err))
		}
	}
}

// ZstdMagic begins a zstd frame, which may hold a whole input or one record.
var ZstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
