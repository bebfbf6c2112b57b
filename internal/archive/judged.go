package archive

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Position is a place between two lines. It holds across rotations and runs.
type Position struct {
	Part   uint32
	Offset int64
}

// judged is the record of how far the lines have been analyzed.
type judged struct {
	ID uint32 // of the archive
	Position
}

func judgedPath(path string) string { return filepath.Join(privateFolder(path), "judged") }

// End returns the position after the latest line.
func (a *Archive) End() Position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Position{a.claim.Part, a.size}
}

// MarkJudged records that the lines up to a position have been analyzed, so that
// a later run can take up the rest. It does nothing if no line ever ages out.
func (a *Archive) MarkJudged(until Position) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.capacity == 0 {
		return nil
	}
	// One write in place leaves either the old record or the new one.
	file, err := os.OpenFile(judgedPath(a.path), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return binary.Write(file, binary.LittleEndian, judged{a.claim.ID, until})
}

// Unjudged finds the lines that an earlier run stored and did not live to analyze. It gives them
// to read, part by part. Those that came before them in their part go first, with old set.
// Call it before the first Write.
func (a *Archive) Unjudged(read func(part uint32, old bool, lines io.Reader)) error {
	from, found := a.lastJudged()
	if !found || from == a.End() {
		return nil
	}
	split := func(part uint32, lines io.Reader) {
		if part == from.Part {
			read(part, true, io.LimitReader(lines, from.Offset))
		}
		read(part, false, lines)
	}
	for _, part := range slices.Clone(a.parts) { // read may keep evidence, which prunes them
		if part.part >= from.Part {
			lines, w := io.Pipe()
			go func() { w.CloseWithError(part.unpack(w, 0)) }()
			split(part.part, lines)
			_ = lines.Close()
		}
	}
	lines, err := a.file.From(a.claim.From)
	if err == nil {
		split(a.claim.Part, lines)
	}
	return err
}

func (a *Archive) lastJudged() (until Position, found bool) {
	if a.capacity == 0 {
		return until, false
	}
	file, err := os.Open(judgedPath(a.path))
	if err != nil {
		return until, false
	}
	defer file.Close()
	var record judged
	err = binary.Read(file, binary.LittleEndian, &record)
	return record.Position, err == nil && record.ID == a.claim.ID
}
