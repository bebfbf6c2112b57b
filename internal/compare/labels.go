package compare

import (
	"path/filepath"
	"slices"
	"strings"
)

// label gives each run the part of its path that tells it from the others. Of
// runs/monday/traces.jsonl and runs/tuesday/traces.jsonl, that is monday and tuesday.
func label(runs []Run) {
	paths := make([][]string, len(runs))
	for i, run := range runs {
		paths[i] = strings.Split(filepath.ToSlash(filepath.Clean(run.Name)), "/")
	}
	allShare := func(part func([]string) string) bool {
		return !slices.ContainsFunc(paths, func(path []string) bool { return len(path) < 2 || part(path) != part(paths[0]) })
	}
	for allShare(func(path []string) string { return path[0] }) {
		for i := range paths {
			paths[i] = paths[i][1:]
		}
	}
	for allShare(func(path []string) string { return path[len(path)-1] }) {
		for i := range paths {
			paths[i] = paths[i][:len(paths[i])-1]
		}
	}
	for kept := 1; ; kept++ {
		pathOf, distinct := map[string]string{}, true
		for i, path := range paths {
			runs[i].Label = strings.Join(path[max(0, len(path)-kept):], "/")
			whole := strings.Join(path, "/")
			other, taken := pathOf[runs[i].Label]
			pathOf[runs[i].Label], distinct = whole, distinct && (!taken || other == whole)
		}
		if distinct {
			return
		}
	}
}
