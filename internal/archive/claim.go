package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// claim says which bytes of the file collect wrote, so that a later run may
// rotate them too. It is saved before each change, and so holds the state on
// both sides of that change. A crash leaves the file in one of the two.
type claim struct {
	Magic [8]byte
	// ID names the archive's folder, and seals the files in it.
	ID uint32
	// Part is the number that the claimed bytes will have in the archive.
	Part uint32
	// From is where they begin. What comes before is somebody else's.
	From   int64
	States [2]state
}

// state is the length and the hash of the claimed bytes.
type state struct {
	Size int64
	Sum  uint64
}

var (
	claimMagic   = [8]byte([]byte("mcpdiag1"))
	errNotAClaim = errors.New("collect did not write it, so it is left alone")
)

// privateFolder holds the claim and unfinished work. It is hidden, so analyze passes over it.
func privateFolder(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".collect")
}

func claimPath(path string) string { return filepath.Join(privateFolder(path), "claim") }

func (c *claim) folder(path string) string { return fmt.Sprintf("%s.%08x", path, c.ID) }

// readClaim returns the zero claim for an empty file.
func readClaim(file *os.File) (c claim, err error) {
	text, err := io.ReadAll(io.LimitReader(file, int64(binary.Size(c))+1))
	if err != nil || len(text) == 0 {
		return c, err
	}
	if len(text) != binary.Size(c) || !bytes.HasPrefix(text, claimMagic[:]) {
		return c, fmt.Errorf("%s: %w", file.Name(), errNotAClaim)
	}
	_, err = binary.Decode(text, binary.LittleEndian, &c)
	return c, err
}

// save ignores errors. Without a true claim the bytes count as somebody else's, which loses nothing.
func (c *claim) save(file *os.File) {
	text, _ := binary.Append(nil, binary.LittleEndian, c)
	_, _ = file.WriteAt(text, 0)
}

// match finds the longest of the claim's states that content begins with. It
// returns the hash so far, or nil if the file is no longer the one that was claimed.
func (c *claim) match(content *io.SectionReader) (sum *xxh3.Hasher, size int64) {
	for _, s := range c.States {
		if sum != nil && s.Size <= size {
			continue
		}
		candidate := xxh3.New()
		n, err := io.Copy(candidate, io.NewSectionReader(content, 0, s.Size))
		if err == nil && n == s.Size && candidate.Sum64() == s.Sum {
			sum, size = candidate, s.Size
		}
	}
	return sum, size
}

// WithFolders adds to some paths the folders of those that collect has rotated.
func WithFolders(paths []string) (all []string) {
	for _, path := range paths {
		folder := folderOf(path)
		if folder != "" {
			all = append(all, folder)
		}
		all = append(all, path)
	}
	return all
}

// folderOf returns the folder that holds the older spans of a file that collect
// has rotated, or "" if there is none.
func folderOf(path string) string {
	saved, err := os.Open(claimPath(path))
	if err != nil {
		return ""
	}
	defer saved.Close()
	c, err := readClaim(saved)
	if err != nil || c.ID == 0 {
		return ""
	}
	if _, err := os.Stat(c.folder(path)); err != nil {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum, _ := c.match(io.NewSectionReader(file, c.From, max(c.States[0].Size, c.States[1].Size)))
	if sum == nil {
		return ""
	}
	return c.folder(path)
}
