package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
)

// sealed is a compressed file whose name ends in a seal: a hash of the archive's
// id, the rest of the name and the content. A file that only looks like one, or
// that somebody has changed, fails the seal and is never removed.
type sealed struct {
	path string
	part uint32
	// label is spansLabel, or else names the finding that the file is evidence of.
	label string
	size  int64
}

const spansLabel = "spans"

var sealedName = regexp.MustCompile(`^(\d{6,10})-([a-z0-9-]+)-[0-9a-f]{16}\.jsonl\.zst$`)

func newSeal(id, part uint32, label string) *xxh3.Hasher {
	seal := xxh3.New()
	fmt.Fprintln(seal, id, part, label)
	return seal
}

func nameOf(part uint32, label string, seal *xxh3.Hasher) string {
	return fmt.Sprintf("%06d-%s-%016x.jsonl.zst", part, label, seal.Sum64())
}

// intact reports whether the file is still the one that the archive wrote.
func (s sealed) intact(id uint32) bool {
	if info, err := os.Lstat(s.path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(s.path)
	if err != nil {
		return false
	}
	defer file.Close()
	seal := newSeal(id, s.part, s.label)
	_, err = io.Copy(seal, file)
	return err == nil && nameOf(s.part, s.label, seal) == filepath.Base(s.path)
}

// remove leaves the file if it is no longer intact.
func (s sealed) remove(id uint32) error {
	if !s.intact(id) {
		return nil
	}
	return os.Remove(s.path)
}

// moveTo puts the file into a folder under a name, and overwrites nothing.
func (s sealed) moveTo(folder, name string, id uint32) (sealed, error) {
	moved := s
	moved.path = filepath.Join(folder, name)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return s, err
	}
	switch _, err := os.Lstat(moved.path); {
	case errors.Is(err, fs.ErrNotExist) || moved.intact(id):
		return moved, os.Rename(s.path, moved.path)
	case err != nil:
		return s, err
	}
	return s, fmt.Errorf("%s: %w", moved.path, fs.ErrExist)
}

// listSealed returns the intact files of a folder, oldest first.
func listSealed(folder string, id uint32) []sealed {
	entries, _ := os.ReadDir(folder) // it is made when it is first needed
	var list []sealed
	for _, entry := range entries {
		name := sealedName.FindStringSubmatch(entry.Name())
		info, err := entry.Info()
		if name == nil || err != nil {
			continue
		}
		part, _ := strconv.ParseUint(name[1], 10, 32) // a wrong number fails the seal
		s := sealed{filepath.Join(folder, entry.Name()), uint32(part), name[2], info.Size()}
		if s.intact(id) {
			list = append(list, s)
		}
	}
	slices.SortStableFunc(list, func(a, b sealed) int { return cmp.Compare(a.part, b.part) })
	return list
}

// unfinished is where a file is written before it gets its name.
func (a *Archive) unfinished() string {
	return filepath.Join(privateFolder(a.path), fmt.Sprintf("unfinished-%08x", a.claim.ID))
}

// seal compresses lines into a new file of a folder. It leaves nothing behind if it fails.
func (a *Archive) seal(folder string, part uint32, label string, lines io.Reader) (s sealed, err error) {
	file, err := os.OpenFile(a.unfinished(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return s, err
	}
	defer os.Remove(file.Name())
	seal := newSeal(a.claim.ID, part, label)
	packer, err := zstd.NewWriter(io.MultiWriter(file, seal),
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err == nil {
		_, err = io.Copy(packer, lines)
		err = cmp.Or(err, packer.Close())
	}
	size, _ := file.Seek(0, io.SeekCurrent)
	// The caller is about to remove the only other copy, so this one must outlast a power cut.
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return s, err
	}
	return sealed{file.Name(), part, label, size}.moveTo(folder, nameOf(part, label, seal), a.claim.ID)
}

// unpack writes the file's lines to w, but for the first skip bytes.
func (s sealed) unpack(w io.Writer, skip int64) error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer lines.Close()
	if _, err := io.CopyN(io.Discard, lines, skip); err != nil {
		return err
	}
	_, err = io.Copy(w, lines)
	return err
}
