package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const projectRoot = "../.."

func TestLinksResolve(t *testing.T) {
	project, pages := os.DirFS(projectRoot), 0
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages++
			for _, link := range brokenLinks(t, project, name) {
				t.Errorf("%s: the link to %s leads nowhere", name, link)
			}
		}
		return nil
	})
	if err != nil || pages == 0 {
		t.Fatalf("read %d pages: %v", pages, err)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	project := fstest.MapFS{
		"README.md": {Data: []byte("# A session's `id`\n# Twice\n# Twice\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Own\n[1](#own) [2](../README.md#a-sessions-id) [3](../README.md#twice-1) [4](../docs) [5](https://example.com)\n" +
			"`[6](code.md)` [7](#twice) ![8](gone.png) [9](../README.md#comment)\n\n[10]: gone.md\n")},
	}
	got, want := brokenLinks(t, project, "docs/a.md"), []string{"#twice", "gone.png", "../README.md#comment", "gone.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*\S)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// brokenLinks returns the links of a page whose file or heading does not exist. It leaves links to other sites alone.
func brokenLinks(t *testing.T, project fs.FS, page string) (broken []string) {
	text := inlineCode.ReplaceAllString(prose(t, project, page), "")
	for _, match := range linkTarget.FindAllStringSubmatch(text, -1) {
		link := match[1] + match[2]
		if strings.Contains(link, "://") {
			continue
		}
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		_, err := fs.Stat(project, target)
		if err != nil || anchor != "" && !slices.Contains(anchors(prose(t, project, target)), anchor) {
			broken = append(broken, link)
		}
	}
	return broken
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, project fs.FS, page string) string {
	text, err := fs.ReadFile(project, page)
	if err != nil {
		t.Fatal(err)
	}
	return fencedCode.ReplaceAllString(string(text), "")
}

// anchors names each heading as GitHub does.
func anchors(text string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		repeats := seen[name]
		seen[name]++
		if repeats > 0 {
			name = fmt.Sprintf("%s-%d", name, repeats)
		}
		names = append(names, name)
	}
	return names
}
