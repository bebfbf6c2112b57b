package jsonval_test

import (
	"fmt"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
)

// learn reads a record that has values under "v", fixed text under "name", and nothing else of use.
func learn(t *testing.T, layouts *jsonval.Layouts[string], record string) {
	t.Helper()
	j := jsonval.Scan([]byte(record))
	layouts.Sketch(j)
	err := j.Object(func(j *jsonval.Scanner, key []byte) (err error) {
		switch string(key) {
		case "v":
			_, err = j.Value()
		case "name":
			_, err = j.Text()
		default:
			err = j.Skip()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	layouts.Learn(j, "reader", func() (string, int) { return record, 0 })
}

func TestLayouts(t *testing.T) {
	var layouts jsonval.Layouts[string]
	const long, short = `{"name":"a","v":"x","other":[1],"v":1}`, `{"name":"a","v":"x"}`
	learn(t, &layouts, long)
	learn(t, &layouts, short)
	for record, want := range map[string]string{
		`{"name":"a","v":"y","other":[1],"v":22}`:         long + `["y" "22"]`,
		`{"name":"a","v":"\n","other":[{},"]"],"v":-1.5}`: long + `["\n" "-1.5"]`,
		`{"name":"a","v":""}`:                             short + `[""]`,

		`{"name":"b","v":"x"}`:                    "",
		`{"name":"a","v":1}`:                      "",
		`{"name":"a", "v":"x"}`:                   "",
		`{"name":"a","v":"x"`:                     "",
		`{"name":"a","v":"\x"}`:                   "",
		`{"name":"a","v":"x","other":[1,],"v":1}`: "",
		`{"name":"a","v":"x","other":[1],"v":01}`: "",
	} {
		j := jsonval.Scan([]byte(record))
		got, wantPos := "", 0
		if note, values, ok := layouts.Match(j, "reader"); ok {
			got, wantPos = fmt.Sprintf("%s%q", note, values), len(record)
		}
		if got != want || j.Pos() != wantPos {
			t.Errorf("%s: got %s at %d, want %s", record, got, j.Pos(), want)
		}
	}
	if _, _, ok := layouts.Match(jsonval.Scan([]byte(short)), "another reader"); ok {
		t.Error("a layout served another reader")
	}
}

func TestLayoutsMakeRoomForNewOnes(t *testing.T) {
	var layouts jsonval.Layouts[string]
	for i := range 10_000 {
		record := fmt.Sprintf(`{"name":"%0100d"}`, i)
		layouts.Match(jsonval.Scan([]byte(record)), "reader")
		learn(t, &layouts, record)
	}
	const late = `{"v":1}`
	for range 100 {
		if _, _, ok := layouts.Match(jsonval.Scan([]byte(late)), "reader"); ok {
			return
		}
		learn(t, &layouts, late)
	}
	t.Error("a layout that came late was never learned")
}
