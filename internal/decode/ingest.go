// Package decode decodes whatever users' tooling exports into a [diag.History].
// It tells formats apart by content, and their quirks end here.
package decode

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// Limits on input. Past one, reading stops with an error that names it.
const (
	maxRecord  = 256 << 20 // a protobuf record, or a reply from Jaeger
	maxLine    = 64 << 20  // a line of text, a JSON string, a HAR entry or a decompressed record
	maxNesting = 10_000    // JSON containers inside one another; the parser's own limit
	maxWraps   = 4         // layers of compression
	maxRatio   = 900       // of decompressed size to the size of the input, once past maxRecord
	maxItems   = 50_000_000
	// maxDamage is how many damaged places end the reading of one input.
	maxDamage = 20
)

// Reader gathers inputs into one history. The zero value is ready.
type Reader struct {
	// Skew is how far the clocks of two Redis nodes may differ.
	Skew time.Duration
	// Progress, if set, is given a copy of the bytes read from files.
	Progress io.Writer

	// Notices tell of things that a reader of the report should know.
	Notices []string
	// Damage names each place that could not be read.
	Damage []error
	// Saved holds the inputs that were JSON reports.
	Saved []*analyzer.Report

	mu       sync.Mutex
	history  diag.History
	formats  []string
	nodes    []*node
	pending  int // items that are not in the history yet
	inputs   int
	spanIDs  atomic.Uint64
	overflow atomic.Bool
}

// History returns all that has been read. Call it after the last input.
func (r *Reader) History() *diag.History {
	r.replayNodes()
	return &r.history
}

// Formats names the formats that were met.
func (r *Reader) Formats() []string { return slices.Sorted(slices.Values(r.formats)) }

// Files expands folders into the regular files below them, leaving out hidden
// ones, and returns the total size. The name "-" stands for itself.
func Files(paths []string) (files []string, size int64, err error) {
	seen := map[string]bool{}
	add := func(path string, info fs.FileInfo) {
		if path = filepath.Clean(path); !seen[path] {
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

// ReadFile reads one file. It fails only if the file cannot be opened; what is
// wrong inside it goes to Damage.
func (r *Reader) ReadFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r.Read(path, f)
	return nil
}

// Read reads one input of any format, and keeps all of it that can be read.
func (r *Reader) Read(name string, src io.Reader) {
	if r.Progress != nil {
		src = io.TeeReader(src, r.Progress)
	}
	r.inputs++
	in := &input{reader: r, name: name, number: r.inputs}
	if err := in.unwrap(io.TeeReader(src, &in.size), 0); err != nil {
		in.problem(place{}, err, true)
	}
	in.close()
}

func (r *Reader) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notices, text) {
		r.Notices = append(r.Notices, text)
	}
}

func (r *Reader) sawFormat(name string) {
	if !slices.Contains(r.formats, name) {
		r.formats = append(r.formats, name)
	}
}

// input is one file on its way into the history. Its decoders may run in parallel.
type input struct {
	reader *Reader
	name   string
	number int
	// size counts the bytes read, and expanded those that decompression made of them.
	size, expanded counter

	// Guarded by reader.mu.
	problems []problem
	// strict is set by a format whose files hold nothing else. Stray lines are
	// then damage, and otherwise the program's other output.
	strict bool
	strays []problem
	broken atomic.Bool // reading should stop
}

// place is a line of text or a record of a binary file, from 1.
type place struct {
	unit   string
	number int
}

type problem struct {
	place
	err  error
	last bool // nothing follows it in the file
}

func (in *input) problem(at place, err error, last bool) {
	in.reader.mu.Lock()
	defer in.reader.mu.Unlock()
	if in.problems = append(in.problems, problem{at, err, last}); len(in.problems) >= maxDamage {
		in.broken.Store(true)
	}
}

func (in *input) stopped() bool { return in.broken.Load() || in.reader.overflow.Load() }

// keep moves what a decoder has gathered into the history.
func (in *input) keep(d *decoder) {
	r := in.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Take(&d.history)
	r.pending, d.pending = r.pending+d.pending, 0
	if r.history.Ops.Len()+r.history.Requests.Len()+r.history.Links.Len()+r.pending > maxItems && !r.overflow.Swap(true) {
		in.problems = append(in.problems, problem{err: fmt.Errorf("more than %d spans or commands: analyze a shorter period", maxItems)})
	}
	for _, f := range d.formats {
		r.sawFormat(f.name)
		if in.strict = in.strict || f.strict; f.notice != "" {
			r.notice("%s", f.notice)
		}
	}
	if len(in.strays) < maxDamage {
		in.strays = append(in.strays, d.strays...)
	}
	d.strays = d.strays[:0]
}

// close files the input's problems. A cut-off last record is normal in a file
// that is still being written.
func (in *input) close() {
	r, problems := in.reader, in.problems
	if in.strict {
		problems = append(problems, in.strays...)
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.number, b.number) })
	cut := false
	for _, p := range problems[:min(len(problems), maxDamage)] {
		where := in.name
		if p.number > 0 {
			where = fmt.Sprintf("%s: %s %d", in.name, p.unit, p.number)
		}
		if !p.last || !errors.Is(p.err, io.ErrUnexpectedEOF) {
			r.Damage = append(r.Damage, fmt.Errorf("%s: %w", where, p.err))
		} else if !cut {
			cut = true
			r.notice("%s: the last record is cut off; all before it was read", in.name)
		}
	}
}
