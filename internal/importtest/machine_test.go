package importtest

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// A machine has a module cache of its own, and a git repository with a copy of
// the working tree that stands in for mcpdiag's URL.
type machine struct {
	clone, bin string
	env        []string
}

func newMachine(t *testing.T) *machine {
	if !testenv.InCI() {
		t.Skip("set CI=true to run the tests that download modules")
	}
	m := &machine{clone: t.TempDir(), bin: t.TempDir(), env: os.Environ()}
	downloaded := filepath.Join(m.run(t, ".", "go", "env", "GOMODCACHE"), "cache", "download")
	m.env = append(m.env,
		// With "|", any error falls through. A cache that holds a module but not
		// the module nested in it answers with an error other than "not found".
		"GOPROXY=file://"+downloaded+"|"+m.run(t, ".", "go", "env", "GOPROXY"),
		"GOMODCACHE="+t.TempDir(), "GOBIN="+m.bin, "GOFLAGS=-modcacherw -trimpath",
		"GOWORK=off", "GOTOOLCHAIN=local", "GOPRIVATE="+mcpdiag,
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+m.clone+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+mcpdiag)

	copySource(t, m.clone)
	m.run(t, m.clone, "git", "init", "--initial-branch=main")
	m.run(t, m.clone, "git", "add", ".")
	m.run(t, m.clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy")
	return m
}

func copySource(t *testing.T, to string) {
	root := os.DirFS("../..")
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o755)
		case entry.Name() == ".git" || !entry.Type().IsRegular(): // in a worktree, .git is a file
			return nil
		}
		content, err := fs.ReadFile(root, path)
		write(t, filepath.Join(to, path), string(content))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// run returns what a command printed, and ends the test if it fails.
func (m *machine) run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, m.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// versions returns the version of Go and of each module in dir's go.mod.
func (m *machine) versions(t *testing.T, dir string) map[string]string {
	var file struct {
		Go      string
		Require []struct{ Path, Version string }
	}
	if err := json.Unmarshal([]byte(m.run(t, dir, "go", "mod", "edit", "-json")), &file); err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{"go": file.Go}
	for _, module := range file.Require {
		versions[module.Path] = module.Version
	}
	return versions
}

func write(t *testing.T, file, content string) {
	if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}
