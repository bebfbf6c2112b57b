package otlpfile_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

const emptyBatch = `{"resourceSpans":[]}` + "\n"

func liveFile(t *testing.T) *otlpfile.File {
	t.Helper()
	live, err := otlpfile.Open(filepath.Join(t.TempDir(), "live.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = live.Close() })
	if _, err := io.WriteString(live, emptyBatch); err != nil {
		t.Fatal(err)
	}
	return live
}

func TestReplaceLeavesALiveFileAlone(t *testing.T) {
	live := liveFile(t)
	link := live.Name() + ".link"
	if err := os.Symlink(live.Name(), link); err != nil {
		t.Skip(err)
	}
	for _, err := range []error{otlpfile.CheckFree(live.Name()), otlpfile.Replace(live.Name(), nil), otlpfile.Replace(link, nil)} {
		if !errors.Is(err, otlpfile.ErrInUse) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := live.Appended(); err != nil {
		t.Error(err)
	}
	err := errors.Join(live.Close(), otlpfile.Replace(live.Name(), []byte("report")))
	if got, _ := os.ReadFile(live.Name()); err != nil || string(got) != "report" {
		t.Errorf("after Close, the file holds %q: %v", got, err)
	}
}

func TestAppendedNoticesAnotherProgram(t *testing.T) {
	for name, tamper := range map[string]func(path string) error{
		"truncated":   func(path string) error { return os.Truncate(path, 0) },
		"overwritten": func(path string) error { return os.WriteFile(path, []byte(strings.ToUpper(emptyBatch)), 0o600) },
		"removed":     os.Remove,
		"replaced": func(path string) error {
			return errors.Join(os.Remove(path), os.WriteFile(path, []byte(emptyBatch+emptyBatch), 0o600))
		},
	} {
		live := liveFile(t)
		if err := tamper(live.Name()); err != nil {
			t.Skip(err)
		}
		_, _ = io.WriteString(live, emptyBatch)
		if _, err := live.Appended(); err == nil || !strings.Contains(err.Error(), "by another program") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
