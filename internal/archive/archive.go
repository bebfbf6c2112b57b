// Package archive keeps the spans that collect receives under a cap on disk.
//
// New lines go to the user's file. When that has reached its share of the cap,
// the lines that collect wrote are compressed into a numbered part, and cut off
// the file. The oldest parts then make room. The evidence of a finding waits out
// of sight, and appears when the spans that it was copied from begin to age out.
//
//	traces.jsonl                       the newest lines
//	traces.jsonl.3fa9c2d1/             the parts, and evidence
//	.traces.jsonl.collect/             the claim, and evidence that waits
package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// DefaultCap holds about as many spans as analyze can read at once.
const DefaultCap = 256 << 20

// The shares of the cap, as divisors. The parts get what is left.
const (
	fileShare     = 4
	spareShare    = 16 // for the part that is being written
	evidenceShare = 4  // at most
	maxFile       = 64 << 20
)

// Archive appends lines to a file and rotates it. It is safe for concurrent use.
type Archive struct {
	path string
	warn func(error)

	mu       sync.Mutex
	file     *otlpfile.File
	capacity int64 // zero if nothing is rotated
	claim    claim
	saved    *os.File     // the claim's file
	sum      *xxh3.Hasher // of the claimed bytes
	size     int64        // of the claimed bytes
	rotateAt int64

	parts, evidence, waiting []sealed // oldest first

	earlier   int64    // the bytes that were there before Open
	inherited int64    // those of them that were claimed, and so begin this run's first part
	run       []sealed // this run's parts, until one of them ages out
	runAged   bool
}

// Open opens a file as [otlpfile.Open] does. Capacity is the cap in bytes, and
// zero means none. Warn is told of trouble that loses no line.
func Open(path string, capacity int64, warn func(error)) (*Archive, error) {
	file, err := otlpfile.Open(path)
	if err != nil {
		return nil, err
	}
	a := &Archive{path: path, warn: warn, file: file, earlier: file.Earlier()}
	if capacity == 0 || !file.Regular() {
		return a, nil
	}
	if err := a.resume(); err != nil {
		warn(fmt.Errorf("%s cannot be rotated, so it will grow without a limit: %w", path, err))
		return a, nil
	}
	a.capacity = capacity
	a.rotateAt = a.fileLimit()
	a.prune()
	return a, nil
}

// resume takes over the archive of earlier runs, if the file is still the one that they wrote to.
func (a *Archive) resume() (err error) {
	private := privateFolder(a.path)
	if err := os.MkdirAll(private, 0o700); err != nil {
		return err
	}
	if a.saved, err = os.OpenFile(claimPath(a.path), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if a.claim, err = readClaim(a.saved); err != nil {
		return err
	}
	content, err := a.file.From(a.claim.From)
	if err != nil {
		return err
	}
	if a.claim.ID != 0 {
		_ = os.Remove(a.unfinished()) // only a crash leaves one
		a.waiting = listSealed(private, a.claim.ID)
		a.sum, a.size = a.claim.match(content)
	}
	if a.sum == nil || a.earlier < a.claim.From {
		a.startAfresh()
	}
	if a.claim.From+a.size != a.earlier {
		a.claimFrom(a.earlier)
	}
	a.inherited = a.size
	for _, s := range listSealed(a.folder(), a.claim.ID) {
		a.earlier += s.size
		if s.label == spansLabel {
			a.parts, a.claim.Part = append(a.parts, s), max(a.claim.Part, s.part+1)
		} else {
			a.evidence = append(a.evidence, s)
		}
	}
	a.intend(a.state())
	return nil
}

// startAfresh begins a new archive. The folder of the old one is left to the user.
func (a *Archive) startAfresh() {
	if _, err := os.Stat(a.folder()); err == nil {
		a.warn(fmt.Errorf("%s was replaced, so its older spans in %s no longer count towards the cap; remove them when you like", a.path, a.folder()))
	}
	a.discard(&a.waiting, func(sealed) bool { return true })
	a.claim = claim{Magic: claimMagic, ID: 1 + rand.Uint32N(math.MaxUint32), Part: 1}
	a.claimFrom(a.earlier)
}

func (a *Archive) claimFrom(offset int64) { a.claim.From, a.sum, a.size = offset, xxh3.New(), 0 }

func (a *Archive) folder() string { return a.claim.folder(a.path) }

func (a *Archive) fileLimit() int64 { return min(a.capacity/fileShare, maxFile) }

func (a *Archive) state() state { return state{a.size, a.sum.Sum64()} }

// intend saves the claim for a change from the present state to the next.
func (a *Archive) intend(next state) {
	a.claim.States = [2]state{a.state(), next}
	a.claim.save(a.saved)
}

// Write appends a line, or nothing. It fails if the line would pass the cap because rotation keeps failing.
func (a *Archive) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.capacity == 0 {
		return a.file.Write(line)
	}
	if err := a.makeRoom(int64(len(line))); err != nil {
		return 0, err
	}
	sum := *a.sum
	_, _ = sum.Write(line) // it cannot fail
	a.intend(state{a.size + int64(len(line)), sum.Sum64()})
	n, err := a.file.Write(line)
	if err != nil {
		return n, err
	}
	*a.sum, a.size = sum, a.size+int64(n)
	if a.size == int64(n) {
		a.intend(a.state()) // the empty state would match any file that replaced this one
	}
	return n, nil
}

func (a *Archive) makeRoom(n int64) error {
	full := a.size+n+total(a.parts, a.evidence, a.waiting) > a.capacity
	if a.size == 0 || a.size+n <= a.rotateAt && !full {
		return nil
	}
	err := a.rotate()
	switch {
	case err == nil:
		a.rotateAt = a.fileLimit()
	case full:
		return fmt.Errorf("%s is at its cap and cannot be rotated: %w", a.path, err)
	default:
		a.warn(fmt.Errorf("%s could not be rotated, and will be tried again: %w", a.path, err))
		a.rotateAt = a.size + a.fileLimit()/4
	}
	return nil
}

// rotate moves the claimed bytes into a part. A crash between its steps leaves
// them in both places, and a span that is read twice counts once.
func (a *Archive) rotate() error {
	lines, err := a.file.From(a.claim.From)
	if err != nil {
		return err
	}
	sum := xxh3.New()
	part, err := a.seal(a.folder(), a.claim.Part, spansLabel, io.TeeReader(lines, sum))
	if err != nil {
		return err
	}
	whole, err := a.file.From(0)
	if err == nil && (whole.Size() != a.claim.From+a.size || sum.Sum64() != a.sum.Sum64()) {
		a.warn(fmt.Errorf("another program changed %s, so what it holds now stays there", a.path))
		a.claimFrom(whole.Size())
		a.runAged = true
		return part.remove(a.claim.ID)
	}
	if err == nil {
		a.intend(state{0, xxh3.New().Sum64()})
		err = a.file.Cut(a.claim.From)
	}
	if err != nil {
		return errors.Join(err, part.remove(a.claim.ID))
	}
	a.claimFrom(a.claim.From)
	a.claim.Part++
	a.parts = append(a.parts, part)
	if !a.runAged {
		a.run = append(a.run, part)
	}
	a.prune()
	return nil
}

// prune removes the oldest files until the cap holds even with the user's file at its limit.
func (a *Archive) prune() {
	for _, list := range []*[]sealed{&a.evidence, &a.waiting} {
		for len(*list) > 0 && total(a.evidence, a.waiting) > a.capacity/evidenceShare {
			oldest := (*list)[0]
			a.discard(list, func(s sealed) bool { return s == oldest })
		}
	}
	room := a.capacity - a.fileLimit() - a.capacity/spareShare - total(a.evidence, a.waiting)
	oldest := a.claim.Part // of the parts that stay
	for _, part := range slices.Backward(a.parts) {
		room -= part.size
		if room < 0 {
			break
		}
		oldest = part.part
	}
	a.reveal(oldest)
	a.discard(&a.parts, func(s sealed) bool { return s.part < oldest })
	if len(a.run) > 0 && a.run[0].part < oldest {
		a.run, a.runAged = nil, true
	}
}

// reveal moves the evidence that began before a part to where analyze reads it.
// It replaces older evidence of the same finding.
func (a *Archive) reveal(part uint32) {
	a.waiting = slices.DeleteFunc(a.waiting, func(s sealed) bool {
		if s.part >= part {
			return false
		}
		moved, err := s.moveTo(a.folder(), filepath.Base(s.path), a.claim.ID)
		if err != nil {
			a.warn(fmt.Errorf("the evidence of a finding could not be moved into %s: %w", a.folder(), err))
			return errors.Is(err, os.ErrNotExist)
		}
		a.discard(&a.evidence, func(older sealed) bool { return older.label == s.label && older != moved })
		if !slices.Contains(a.evidence, moved) {
			a.evidence = append(a.evidence, moved)
		}
		return true
	})
}

// discard removes some files of a list.
func (a *Archive) discard(list *[]sealed, unwanted func(sealed) bool) {
	*list = slices.DeleteFunc(*list, func(s sealed) bool {
		if !unwanted(s) {
			return false
		}
		if err := s.remove(a.claim.ID); err != nil {
			a.warn(err)
		}
		return true
	})
}

func total(lists ...[]sealed) (size int64) {
	for _, list := range lists {
		for _, s := range list {
			size += s.size
		}
	}
	return size
}

// Part returns the number of the part that the latest line belongs to.
func (a *Archive) Part() uint32 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.claim.Part
}

// Keep saves lines that are the evidence of a finding, which was found in the
// given part and later ones. The label is lowercase letters, digits and hyphens.
func (a *Archive) Keep(label string, part uint32, lines []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.capacity == 0 {
		return
	}
	kept, err := a.seal(privateFolder(a.path), part, "evidence-"+label, bytes.NewReader(lines))
	if err != nil {
		a.warn(fmt.Errorf("the evidence of %s could not be set aside, so it will age out with the rest: %w", label, err))
		return
	}
	if slices.Contains(a.waiting, kept) {
		return
	}
	a.discard(&a.waiting, func(older sealed) bool { return older.label == kept.label })
	a.waiting = append(a.waiting, kept)
	a.prune()
}

// Name returns the path that was given to Open.
func (a *Archive) Name() string { return a.path }

// Earlier returns the size of what was there before Open.
func (a *Archive) Earlier() int64 { return a.earlier }

// HoldsRun reports whether every line since Open was kept, and none has aged out.
func (a *Archive) HoldsRun() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.file.Regular() && !a.runAged
}

// Appended returns the lines written since Open, provided that [Archive.HoldsRun].
// It fails if another program has changed them. The caller reads it to its end.
func (a *Archive) Appended() (io.Reader, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	newest, err := a.file.Appended()
	if err != nil || len(a.run) == 0 {
		return newest, err
	}
	for _, part := range a.run {
		if !part.intact(a.claim.ID) {
			return nil, fmt.Errorf("%s was removed or changed by another program during this run", part.path)
		}
	}
	older, w := io.Pipe()
	go func(parts []sealed, skip int64) {
		var err error
		for ; len(parts) > 0 && err == nil; parts, skip = parts[1:], 0 {
			err = parts[0].unpack(w, skip)
		}
		w.CloseWithError(err)
	}(a.run, a.inherited)
	return io.MultiReader(older, newest), nil
}

// Close closes and unlocks the file.
func (a *Archive) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.saved != nil {
		_ = a.saved.Close()
	}
	return a.file.Close()
}
