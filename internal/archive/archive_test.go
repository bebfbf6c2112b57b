package archive

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const testCap = 64 << 10

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// line is about 500 bytes that compress to half.
func line(n int) []byte {
	noise := make([]byte, 240)
	must(rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(noise))
	return fmt.Appendf(nil, `{"resourceSpans":[],"n":"<%d>","noise":"%x"}`+"\n", n, noise)
}

type rig struct {
	*Archive
	warnings []string
}

func open(t *testing.T, path string) *rig {
	r := new(rig)
	r.Archive = must(Open(path, testCap, func(err error) { r.warnings = append(r.warnings, err.Error()) }))
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// fill writes the lines with some numbers, and returns them.
func (r *rig) fill(from, to int) (all []byte) {
	for n := from; n < to; n++ {
		must(r.Write(line(n)))
		all = append(all, line(n)...)
	}
	return all
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "traces.jsonl") }

// visible returns what analyze would read of a file and its folder.
func visible(path string) []byte {
	var all bytes.Buffer
	if folder := folderOf(path); folder != "" {
		for _, name := range must(filepath.Glob(filepath.Join(folder, "*.zst"))) {
			_ = sealed{path: name}.unpack(&all, 0) // some tests put other files there
		}
	}
	return append(all.Bytes(), must(os.ReadFile(path))...)
}

func diskUse(dir string) (size int64) {
	must(0, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += must(entry.Info()).Size()
		}
		return err
	}))
	return size
}

func TestStaysUnderTheCapAcrossRuns(t *testing.T) {
	path := newPath(t)
	var all []byte
	for run := range 30 {
		r := open(t, path)
		for n := run * 20; n < run*20+20; n++ {
			all = append(all, r.fill(n, n+1)...)
			if size := diskUse(filepath.Dir(path)); size > testCap {
				t.Fatalf("%d bytes on disk after line %d", size, n)
			}
		}
		must(0, r.Close())
	}
	if left := visible(path); !bytes.HasSuffix(all, left) || len(left) < testCap {
		t.Errorf("what is left (%d bytes) is not the newest lines, or is too little", len(left))
	}
}

func TestAppendedSpansTheParts(t *testing.T) {
	path := newPath(t)
	first := open(t, path)
	first.fill(0, 10)
	must(0, first.Close())
	r := open(t, path)
	want := r.fill(10, 90)
	if got := must(io.ReadAll(must(r.Appended()))); !r.HoldsRun() || len(r.run) < 2 || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes from %d parts, want %d", len(got), len(r.run), len(want))
	}
	r.fill(90, 400)
	if r.HoldsRun() {
		t.Error("the run is said to be whole after it has aged out")
	}
}

func TestKeepsWhatOthersWrote(t *testing.T) {
	path := newPath(t)
	appendLine := func(n int) {
		file := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
		must(file.Write(line(n)))
		must(0, file.Close())
	}
	appendLine(9001) // before the first run
	r := open(t, path)
	r.fill(0, 100)
	must(0, r.Close())
	appendLine(9002) // between runs

	folder := r.folder()
	changed := r.parts[0].path
	others := map[string][]byte{
		changed: []byte("changed by the user"),
		filepath.Join(folder, "000000-spans-0123456789abcdef.jsonl.zst"):                            must(os.ReadFile(changed)),
		filepath.Join(privateFolder(path), "000000-evidence-stale-read-0123456789abcdef.jsonl.zst"): []byte("x"),
		filepath.Join(folder, "notes.txt"):                                                          []byte("x"), path + ".1": line(1), path + ".1.zst": line(1),
	}
	for name, content := range others {
		must(0, os.WriteFile(name, content, 0o600))
	}
	r = open(t, path)
	r.fill(100, 200)
	changedLater := r.parts[len(r.parts)-1].path
	others[changedLater] = []byte("changed during the run")
	must(0, os.WriteFile(changedLater, others[changedLater], 0o600))
	appendLine(9003) // during a run
	neighbour := open(t, filepath.Join(filepath.Dir(path), "traces.jsonl.2"))
	kept := neighbour.fill(0, 60)
	r.fill(200, 900)

	for name, content := range others {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s was touched: %v", name, err)
		}
	}
	for n := 9001; n <= 9003; n++ {
		if !bytes.Contains(must(os.ReadFile(path)), line(n)) {
			t.Errorf("line %d is gone from the file", n)
		}
	}
	if !bytes.Equal(visible(neighbour.path), kept) || r.folder() != folder {
		t.Error("an archive was disturbed")
	}
}

func TestAForeignClaimTurnsRotationOff(t *testing.T) {
	path := newPath(t)
	must(0, os.Mkdir(privateFolder(path), 0o700))
	must(0, os.WriteFile(claimPath(path), []byte("mine"), 0o600))
	r := open(t, path)
	want := r.fill(0, 200)
	if string(must(os.ReadFile(claimPath(path)))) != "mine" || !bytes.Equal(visible(path), want) || len(r.warnings) != 1 {
		t.Errorf("warnings: %q", r.warnings)
	}
}

func TestAReplacedFileLeavesItsArchiveBehind(t *testing.T) {
	path := newPath(t)
	old := open(t, path)
	old.fill(0, 33)
	must(0, old.Close())
	must(0, os.WriteFile(path, line(9001), 0o600))
	if folderOf(path) != "" {
		t.Error("the new file is read with the old one's parts")
	}
	r := open(t, path)
	r.fill(100, 600)
	if !old.parts[0].intact(old.claim.ID) || bytes.Contains(visible(path), line(0)) || len(r.warnings) != 1 {
		t.Errorf("warnings: %q", r.warnings)
	}
}

func TestCrashInTheMiddleOfARotation(t *testing.T) {
	sealPart := func(r *rig) { must(r.seal(r.folder(), r.claim.Part, spansLabel, must(r.file.From(0)))) }
	for name, crash := range map[string]func(*rig){
		"while compressing": func(r *rig) { must(0, os.WriteFile(r.unfinished(), []byte("half"), 0o600)) },
		"before the cut":    sealPart,
		"after the cut": func(r *rig) {
			sealPart(r)
			r.intend(state{0, must(Open(newPath(t), testCap, nil)).state().Sum})
			must(0, r.file.Cut(0))
		},
		"before a write": func(r *rig) { r.intend(state{r.size + 500, 1}) },
	} {
		path := newPath(t)
		r := open(t, path)
		r.fill(0, 40)
		crash(r)
		must(0, r.Close())
		r = open(t, path)
		r.fill(40, 80)
		left := visible(path)
		for n := range 80 {
			if !bytes.Contains(left, line(n)) {
				t.Fatalf("%s: line %d is lost", name, n)
			}
		}
		r.fill(80, 500)
		if size := diskUse(filepath.Dir(path)); size > testCap || r.claim.From != 0 || r.warnings != nil {
			t.Errorf("%s: %d bytes on disk, %d given up, warnings %q", name, size, r.claim.From, r.warnings)
		}
	}
}

func TestFailingRotationLosesNothing(t *testing.T) {
	path := newPath(t)
	r := open(t, path)
	must(0, os.WriteFile(r.folder(), nil, 0o600)) // no part can be stored
	var want []byte
	var err error
	for n := 0; err == nil; n++ {
		if _, err = r.Write(line(n)); err == nil {
			want = append(want, line(n)...)
		}
	}
	if !strings.Contains(err.Error(), "at its cap") || len(want) > testCap || !bytes.Equal(must(os.ReadFile(path)), want) || r.warnings == nil {
		t.Errorf("%v, after %d bytes", err, len(want))
	}
	must(0, os.Remove(r.folder()))
	want = append(want, r.fill(1000, 1001)...)
	if !bytes.Equal(visible(path), want) {
		t.Error("lines were lost once rotation worked again")
	}
}

func TestEvidenceAppearsWhenItsSpansAgeOut(t *testing.T) {
	path := newPath(t)
	r := open(t, path)
	r.fill(0, 5)
	r.Keep("stale-read", r.Part(), line(9001))
	must(0, r.Close())
	r = open(t, path)
	for n := 5; n < 400; n++ {
		r.fill(n, n+1)
		left := visible(path)
		if bytes.Contains(left, line(0)) == bytes.Contains(left, line(9001)) {
			t.Fatalf("after line %d there is not exactly one of the spans and their evidence", n)
		}
	}
	r.Keep("stale-read", 1, line(9002))
	if left := visible(path); bytes.Contains(left, line(9001)) || !bytes.Contains(left, line(9002)) {
		t.Error("newer evidence did not replace the older")
	}
}
