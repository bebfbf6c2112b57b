package report

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"
)

// width is where prose is wrapped.
const width = 100

// Terminal gathers text for a terminal. Whatever it is given stays text.
type Terminal struct {
	Colour bool
	buf    bytes.Buffer
}

func (t *Terminal) paint(s string, style ...color.Attribute) string {
	if !t.Colour {
		return s
	}
	c := color.New(style...)
	c.EnableColor()
	return c.Sprint(s)
}

// Banner writes a verdict's line.
func (t *Terminal) Banner(standing Standing, headline string) {
	hue := map[Standing]color.Attribute{Healthy: color.FgGreen, Faulty: color.FgRed, Inconclusive: color.FgYellow}[standing]
	fmt.Fprintf(&t.buf, "%s  %s\n", t.paint(string(standing), hue, color.Bold), t.paint(Plain(headline), color.Bold))
}

// Gap writes an empty line.
func (t *Terminal) Gap() { t.buf.WriteByte('\n') }

// Heading starts a section.
func (t *Terminal) Heading(title string) {
	fmt.Fprintf(&t.buf, "\n%s\n", t.paint(Plain(title), color.Bold))
}

// Prose writes an indented, wrapped paragraph, unless it is empty.
func (t *Terminal) Prose(text string) {
	for _, line := range splitLines(wordwrap.WrapString(Plain(text), width-2)) {
		t.Line(line)
	}
}

// Item writes an entry of a list, wrapped.
func (t *Terminal) Item(text string) { t.entry("- ", text) }

// Step writes an entry of a numbered list, wrapped.
func (t *Terminal) Step(number int, text string) { t.entry(fmt.Sprintf("%d. ", number), text) }

func (t *Terminal) entry(marker, text string) {
	for _, line := range splitLines(wordwrap.WrapString(Plain(text), uint(width-2-len(marker)))) {
		t.Line(marker + line)
		marker = strings.Repeat(" ", len(marker))
	}
}

// splitLines returns the lines of text without their ends.
func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// Line writes an indented line as it is.
func (t *Terminal) Line(text string) { fmt.Fprintf(&t.buf, "  %s\n", Plain(text)) }

// Table writes indented, aligned rows.
func (t *Terminal) Table(rows [][]string) {
	for _, line := range align(rows) {
		if strings.Contains(line, guiltyMark) {
			line = t.paint(line, color.FgRed)
		}
		fmt.Fprintf(&t.buf, "  %s\n", line)
	}
}

// align returns a line for each row. A column that is empty throughout takes no room.
func align(rows [][]string) []string {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(w, "%s\v", Plain(cell))
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a bytes.Buffer does not fail
	lines := splitLines(aligned.String())
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

// Flush writes what has been gathered.
func (t *Terminal) Flush(w io.Writer) error {
	_, err := t.buf.WriteTo(w)
	return err
}
