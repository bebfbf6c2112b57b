package jsonval

import (
	"cmp"
	"slices"
	"unsafe"
)

// Layouts learns how the records of a text are written, so that most of them
// need no parsing.
//
// An exporter repeats the same bytes between the values of its records:
//
//	{"spanId":"____","name":"____","attributes":[{"key":"size","value":{"intValue":__}}]}
//
// Such a layout is a series of fixed runs with gaps between them. The gaps are
// the values that the record's reader passed to Skip or Value. All else that it
// looked at is fixed, so it would take the same course through any record that
// has the same runs, and values of the same kinds in the gaps. T is the caller's
// note of what the reader did.
//
// The layouts form a tree, in which those that begin alike share their first steps.
// The zero value knows none.
type Layouts[T any] struct {
	trees  []*tree[T]
	bytes  int // the memory of the trees
	debt   int // see learningCost
	values [][]byte
	copies []byte // of the values that are no part of the window
}

const (
	// maxRecord is the longest record that is learned.
	maxRecord = 64 << 10
	// maxBytes bounds the memory of the layouts. Past it they are forgotten, and learned anew.
	maxBytes = 1 << 20
	// Learning a layout runs up a debt of learningCost, and each record pays back one. So
	// little time is lost on a text whose records all differ, as with members in random order.
	learningCost, maxDebt = 64, 128 * 64
	// maxBranches bounds the runs that are tried in one place.
	maxBranches = 24
)

// tree holds the layouts of the records that one reader reads at one depth.
type tree[T any] struct {
	reader string
	depth  int
	root   step[T]
}

// step is a fixed run and the gap after it. The last step of a layout has a note and no gap.
type step[T any] struct {
	run string
	gap
	next []*step[T]
	// usual is the value that was skipped here at first, unless it was a string or a number. Many never change.
	usual string
	note  T
	count int // of the values in the whole layout
}

type gap struct {
	kind  Kind
	slot  int32 // the value's place in the order of reading, or skipped
	depth int32
}

const skipped = -1

func (l *Layouts[T]) root(reader string, depth int) *step[T] {
	for _, t := range l.trees {
		if t.depth == depth && t.reader == reader {
			return &t.root
		}
	}
	l.trees = append(l.trees, &tree[T]{reader: reader, depth: depth})
	return l.root(reader, depth)
}

// Match moves j past the next record, if it has a layout that was learned under
// the reader's name. It returns the layout's note, and what each call of Value
// would have returned. Otherwise it leaves j where it was.
func (l *Layouts[T]) Match(j *Scanner, reader string) (note T, values [][]byte, ok bool) {
	j.DropSketch() // a record that holds other records has no layout
	j.peek()
	text, pos, marks := j.window, j.pos, 0
	l.copies, l.debt = l.copies[:0], max(l.debt-1, 0)
	for s := l.root(reader, j.depth); ; marks += 2 {
		s = s.follow(text[pos:])
		if s == nil {
			return note, nil, false
		}
		pos += len(s.run)
		if s.kind == Invalid {
			j.pos, j.Marks = pos, j.Marks+marks
			return s.note, l.values[:s.count], true
		}
		// Nearly every gap holds a string without escapes, or a whole number. They are read here, to spare a call.
		var value []byte
		end := pos
		switch s.kind {
		case String:
			quote := plainEnd(text, pos+1)
			if quote < len(text) && text[quote] == '"' {
				value, end = text[pos+1:quote], quote+1
			}
		case Number:
			end = integerEnd(text, pos)
			value = text[pos:end]
		}
		if end == pos {
			value, end = l.readGap(j, s, pos)
		}
		if end == pos {
			return note, nil, false
		}
		if s.slot != skipped {
			l.values[s.slot] = value
		}
		pos = end
	}
}

// follow returns the next step with which text begins, or nil.
func (s *step[T]) follow(text []byte) *step[T] {
	for _, next := range s.next {
		n := len(next.run)
		if hasPrefix(text, next.run) && (next.kind == Invalid || n < len(text) && kinds[text[n]] == next.kind) {
			return next
		}
	}
	return nil
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// readGap reads any value at pos in the window. If there is no whole and valid one, it ends at pos.
func (l *Layouts[T]) readGap(j *Scanner, s *step[T], pos int) (value []byte, end int) {
	if s.usual != "" && hasPrefix(j.window[pos:], s.usual) {
		return nil, pos + len(s.usual)
	}
	start, depth, source := j.pos, j.depth, j.source
	j.pos, j.depth, j.source = pos, int(s.depth), nil
	var err error
	if s.slot == skipped {
		err = j.skip()
	} else {
		value, err = j.Text()
		l.copies = append(l.copies, value...)
		value = l.copies[len(l.copies)-len(value):]
	}
	end = j.pos
	j.pos, j.depth, j.source, j.fault = start, depth, source, 0
	if err != nil {
		return nil, pos
	}
	return value, end
}

// sketch is the layout of the record that is being read.
type sketch struct {
	active bool
	start  int // of the record in the window
	gaps   []placedGap
	values int32
}

type placedGap struct {
	gap
	start, end int
}

// Sketch starts to take down the layout of the next record, unless too many were learned of late.
func (l *Layouts[T]) Sketch(j *Scanner) {
	if l.debt > maxDebt {
		return
	}
	if l.bytes > maxBytes {
		l.trees, l.bytes = nil, 0
	}
	if j.sketch == nil {
		j.sketch = new(sketch)
	}
	*j.sketch = sketch{active: true, start: j.pos, gaps: j.sketch.gaps[:0]}
}

// Sketching reports whether the layout of the record in hand is being taken down.
func (j *Scanner) Sketching() bool { return j.sketch != nil && j.sketch.active }

// DropSketch says that the record in hand must not be learned.
func (j *Scanner) DropSketch() {
	if j.sketch != nil {
		j.sketch.active = false
	}
}

// noteGap adds the value that was just read to the sketch.
func (j *Scanner) noteGap(start int, wanted bool) {
	if !j.Sketching() {
		return
	}
	s := j.sketch
	if start == j.pos || j.origin+j.pos-s.start > maxRecord || len(s.gaps) > maxRecord {
		j.DropSketch()
		return
	}
	g := gap{kind: kinds[j.window[start]], slot: skipped, depth: int32(j.depth)}
	if wanted {
		g.slot = s.values
		s.values++
	}
	s.gaps = append(s.gaps, placedGap{g, j.origin + start, j.origin + j.pos})
}

// Learn adds the layout of the record that j has read since Sketch. It calls
// note only if it does, which returns the note and the memory that it takes.
func (l *Layouts[T]) Learn(j *Scanner, reader string, note func() (T, int)) {
	if !j.Sketching() {
		return
	}
	j.DropSketch()
	l.debt += learningCost
	j.sketch.gaps = append(j.sketch.gaps, placedGap{start: j.pos, end: j.pos}) // for the last run
	gaps := j.sketch.gaps
	slices.SortFunc(gaps, func(a, b placedGap) int { return cmp.Compare(a.start, b.start) }) // deferred values were read late
	count := int(j.sketch.values)
	if count > len(l.values) {
		l.values = make([][]byte, count)
	}
	s, pos := l.root(reader, j.depth), j.sketch.start
	for _, g := range gaps {
		if g.start < pos || g.end-j.sketch.start > maxRecord { // a value was read twice, or the record is long
			return
		}
		s = l.extend(s, j.window[pos:g.start], g.gap, j.window[g.start:g.end])
		pos = g.end
	}
	var size int
	s.note, size = note()
	s.count = int(j.sketch.values)
	l.bytes += size
}

// extend returns the step after s that has this run and gap.
func (l *Layouts[T]) extend(s *step[T], run []byte, g gap, value []byte) *step[T] {
	for _, next := range s.next {
		if next.gap == g && next.run == string(run) {
			return next
		}
	}
	if len(s.next) == maxBranches {
		s.next = s.next[:maxBranches-1] // the last place goes to the newest, in case the text has changed its ways
	}
	next := &step[T]{run: string(run), gap: g}
	if g.slot == skipped && g.kind != String && g.kind != Number {
		next.usual = string(value)
	}
	s.next = append(s.next, next)
	l.bytes += int(unsafe.Sizeof(*next)) + len(next.run) + len(next.usual)
	return next
}
