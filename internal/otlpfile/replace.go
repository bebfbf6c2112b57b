package otlpfile

import (
	"errors"
	"fmt"
	"os"
)

// Replace is [os.WriteFile] for a file that only its owner can read. It fails
// with [ErrInUse], and changes nothing, if a [File] has the path open.
func Replace(path string, data []byte) error {
	return unlessInUse(path, func() error { return os.WriteFile(path, data, 0o600) })
}

// CheckFree fails with [ErrInUse] if a [File] has the path open.
func CheckFree(path string) error {
	return unlessInUse(path, func() error { return nil })
}

// unlessInUse runs do under the lock of the file, if that has one.
func unlessInUse(path string, do func() error) error {
	if info, err := os.Stat(lockPath(path)); err != nil || !info.Mode().IsRegular() {
		return do()
	}
	held, err := lock(path)
	switch {
	case errors.Is(err, ErrInUse):
		return fmt.Errorf("%s: %w", path, err)
	case err != nil:
		return do() // Open fails where nothing can be locked, so no File is there
	}
	return errors.Join(do(), held.Unlock())
}
