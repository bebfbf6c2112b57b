package decode

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Files expands folders into the regular files below them, leaving out hidden
// ones, and returns the total size. The name "-" stands for itself.
func Files(paths []string) (files []string, size int64, err error) {
	seen := map[string]bool{}
	add := func(path string, info fs.FileInfo) {
		path = filepath.Clean(path)
		if !seen[path] {
			seen[path], files, size = true, append(files, path), size+info.Size()
		}
	}
	for _, root := range paths {
		if root == "-" {
			files = append(files, root)
			continue
		}
		info, err := os.Stat(root)
		if err != nil {
			return nil, 0, err
		}
		if !info.IsDir() {
			add(root, info)
			continue
		}
		err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			hidden := err == nil && path != "." && strings.HasPrefix(entry.Name(), ".")
			if hidden && entry.IsDir() {
				return fs.SkipDir
			}
			if err != nil || hidden {
				return err
			}
			info, err := os.Stat(filepath.Join(root, path))
			if err == nil && info.Mode().IsRegular() {
				add(filepath.Join(root, path), info)
			}
			return err
		})
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", root, err)
		}
	}
	return files, size, nil
}
