// Package saved reads the JSON reports that mcpdiag has written.
package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// itemBytes is more than any item of a report's lists takes, with the room into which its list grows.
const itemBytes = 1 << 10

var errDamaged = errors.New("a damaged JSON report") // the parser's message may quote the input

// Sniff reports whether an input is a report, with its keys in any order. The
// version may lie beyond the head, and then all the keys so far must be a report's.
func Sniff(head []byte) bool {
	hasVersion, ours, others := false, 0, 0
	err := jx.DecodeBytes(head).ObjBytes(func(j *jx.Decoder, key []byte) error {
		hasVersion = hasVersion || string(key) == "format_version"
		if isReportKey(string(key)) {
			ours++
		} else {
			others++
		}
		return j.Skip()
	})
	unfinished := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
	return hasVersion && (ours > 1 || others == 0) || unfinished && ours > 0 && others == 0
}

func isReportKey(key string) bool {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[analyzer.Report]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && name != "" {
			return true
		}
	}
	return false
}

// Read reads one report.
func Read(in *intake.Input, r io.Reader) (*analyzer.Report, error) {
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
	report := new(analyzer.Report)
	err := json.Unmarshal(text, report)
	switch {
	case report.FormatVersion != analyzer.FormatVersion:
		return nil, fmt.Errorf("a report of format version %d, and this mcpdiag reads version %d", report.FormatVersion, analyzer.FormatVersion)
	case err != nil:
		return nil, errDamaged
	}
	return report, nil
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
