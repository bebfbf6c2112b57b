// Package saved recognizes the JSON reports that mcpdiag has written. It does
// not know their Go type, so that the analyzer can import the decoders.
package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// itemBytes is more than any item of a report's lists takes, with the room into which its list grows.
const itemBytes = 1 << 10

var errDamaged = errors.New("a damaged JSON report") // the parser's message may quote the input

// reportKeys are the members of a report.
var reportKeys = []string{
	"format_version", "verdict", "headline", "not_checked", "summary", "diagnosis", "findings", "overall",
	"methods", "experiments", "levels", "over_time", "notices", "input_notices", "timeline", "control_requests", "workload",
}

// Report is the text of a report, which is valid JSON within the limits.
type Report struct {
	// Input names the file.
	Input string
	text  []byte
}

// Decode fills report, if the text has that format version.
func (r Report) Decode(report any, version int) error {
	var stated struct {
		Version int `json:"format_version"`
	}
	err := json.Unmarshal(r.text, &stated)
	switch {
	case err == nil && stated.Version != version:
		return fmt.Errorf("%s: a report of format version %d, and this mcpdiag reads version %d", r.Input, stated.Version, version)
	case err != nil || json.Unmarshal(r.text, report) != nil:
		return fmt.Errorf("%s: %w", r.Input, errDamaged)
	}
	return nil
}

// Sniff reports whether an input is a report, with its keys in any order. The
// version may lie beyond the head, and then all the keys so far must be a report's.
func Sniff(head []byte) bool {
	hasVersion, ours, others := false, 0, 0
	err := jx.DecodeBytes(head).ObjBytes(func(j *jx.Decoder, key []byte) error {
		hasVersion = hasVersion || string(key) == "format_version"
		if slices.Contains(reportKeys, string(key)) {
			ours++
		} else {
			others++
		}
		return j.Skip()
	})
	unfinished := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
	return hasVersion && (ours > 1 || others == 0) || unfinished && ours > 0 && others == 0
}

// Read reads one report.
func Read(in *intake.Input, r io.Reader) (*Report, error) {
	var text json.RawMessage
	limited := &io.LimitedReader{R: r, N: limit.Line}
	switch err := json.NewDecoder(limited).Decode(&text); {
	case err != nil && limited.N == 0:
		return nil, fmt.Errorf("a JSON report larger than %d MiB", limit.Line>>20)
	case err != nil:
		return nil, errDamaged
	}
	items := 0
	if err := countItems(jx.DecodeBytes(text), &items); err != nil {
		return nil, fmt.Errorf("a JSON report with more than %d items", limit.ReportItems)
	}
	if err := in.Reserve(int64(len(text) + items*itemBytes)); err != nil {
		return nil, err
	}
	return &Report{in.Name, text}, nil
}

// countItems counts the items of all the lists in a value, and fails past the limit.
func countItems(j *jx.Decoder, n *int) error {
	switch j.Next() {
	case jx.Object:
		return j.ObjBytes(func(j *jx.Decoder, _ []byte) error { return countItems(j, n) })
	case jx.Array:
		return j.Arr(func(j *jx.Decoder) error {
			*n++
			if *n > limit.ReportItems {
				return intake.ErrRefused
			}
			return countItems(j, n)
		})
	default:
		return j.Skip()
	}
}
