package otlpfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"github.com/zeebo/xxh3"
)

// File appends whole lines, or nothing. It is safe for concurrent use.
type File struct {
	lock    *flock.Flock // nil for a device or a pipe
	earlier int64

	mu      sync.Mutex
	file    *os.File
	written int64       // since Open
	sum     xxh3.Hasher // of those bytes
}

// ErrInUse says that another [File] has the path open, in any process.
var ErrInUse = errors.New("another collect or proxy is writing to it; stop that one, or choose another file")

// Open opens or creates a file that only its owner can read, and locks it until
// Close. It removes a last line that a crash cut short, which was never acknowledged.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.prepare(); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *File) prepare() error {
	info, err := f.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	if f.lock, err = lock(f.Name()); err != nil {
		return err
	}
	if err := mend(f.file); err != nil {
		return err
	}
	f.earlier, err = f.file.Seek(0, io.SeekEnd)
	return err
}

func lock(path string) (*flock.Flock, error) {
	l := flock.New(lockPath(path), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	locked, err := l.TryLock()
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot be locked: %w", err)
	case !locked:
		return nil, ErrInUse
	}
	return l, nil
}

// lockPath is the file itself, except where a lock would also shut out readers.
func lockPath(path string) string {
	if runtime.GOOS == "windows" {
		return path + ".lock"
	}
	return path
}

// Name returns the path that was given to Open.
func (f *File) Name() string { return f.file.Name() }

// Earlier returns the size of the lines that were there before Open.
func (f *File) Earlier() int64 { return f.earlier }

// Appended returns the lines written since Open. It is valid until Close. It
// fails if the file at the path no longer holds exactly those lines.
func (f *File) Appended() (io.Reader, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock == nil {
		return strings.NewReader(""), nil // a device or a pipe keeps nothing
	}
	opened, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	if current, err := os.Stat(f.Name()); err != nil || !os.SameFile(opened, current) {
		return nil, f.tampered("removed or replaced")
	}
	sum := xxh3.New()
	if _, err := io.Copy(sum, io.NewSectionReader(f.file, f.earlier, f.written)); err != nil {
		return nil, err
	}
	if opened.Size() != f.earlier+f.written || sum.Sum64() != f.sum.Sum64() {
		return nil, f.tampered("cut short or changed")
	}
	return io.NewSectionReader(f.file, f.earlier, f.written), nil
}

func (f *File) tampered(how string) error {
	return fmt.Errorf("%s was %s by another program during this run, so it may lack evidence that was received", f.Name(), how)
}

// lineStart begins the lines of every signal.
const lineStart = `{"resource`

var errForeign = errors.New("exists and is not OTLP JSON Lines, so it is left alone")

func mend(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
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
		f.written += int64(n)
		_, _ = f.sum.Write(line) // it cannot fail
		return n, nil
	}
	end, seekErr := f.file.Seek(0, io.SeekEnd)
	if seekErr == nil && n > 0 {
		_ = f.file.Truncate(end - int64(n)) // the write's error is the one to report
	}
	return 0, err
}

// Close closes and unlocks the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.file.Close()
	if f.lock != nil {
		err = errors.Join(err, f.lock.Unlock())
	}
	return err
}

// Regular reports whether the file keeps what is written, as a device or a pipe does not.
func (f *File) Regular() bool { return f.lock != nil }

// From returns the file's content from an offset to its present end.
func (f *File) From(offset int64) (*io.SectionReader, error) {
	info, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(f.file, offset, max(0, info.Size()-offset)), nil
}

// Cut removes everything from an offset on, which the caller has put elsewhere.
// What is left counts as earlier.
func (f *File) Cut(offset int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.file.Truncate(offset); err != nil {
		return err
	}
	f.earlier, f.written = offset, 0
	f.sum.Reset()
	return nil
}
