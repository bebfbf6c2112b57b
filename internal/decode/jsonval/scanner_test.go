package jsonval_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
)

// trickle adds one byte to the window at a time, and spoils the window before.
type trickle struct{ window, rest []byte }

func (s *trickle) Slide(n int) ([]byte, bool) {
	if len(s.rest) == 0 {
		return nil, false
	}
	old := s.window
	s.window, s.rest = slices.Concat(old[n:], s.rest[:1]), s.rest[1:]
	clear(old)
	return s.window, true
}

// list adds the keys and scalars of a value to out.
func list(j *jsonval.Scanner, out *[]string) error {
	switch j.Next() {
	case jsonval.Array:
		return j.Array(func(j *jsonval.Scanner) error { return list(j, out) })
	case jsonval.Object:
		return j.Object(func(j *jsonval.Scanner, key []byte) error {
			*out = append(*out, string(key))
			return list(j, out)
		})
	}
	text, err := j.Text()
	*out = append(*out, string(text))
	return err
}

func libraryList(j *jx.Decoder, out *[]string) (err error) {
	var text []byte
	switch j.Next() {
	case jx.Array:
		return j.Arr(func(j *jx.Decoder) error { return libraryList(j, out) })
	case jx.Object:
		return j.ObjBytes(func(j *jx.Decoder, key []byte) error {
			*out = append(*out, string(key))
			return libraryList(j, out)
		})
	case jx.String:
		text, err = j.StrBytes()
	case jx.Null:
		err = j.Skip()
	default:
		text, err = j.Raw()
	}
	*out = append(*out, string(text))
	return err
}

func outcome(texts []string, err error) string {
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return "ends early"
	case err != nil:
		return "not valid"
	}
	return fmt.Sprintf("%q", texts)
}

func wantSameAsLibrary(t *testing.T, text []byte) {
	t.Helper()
	var wantTexts []string
	err := libraryList(jx.DecodeBytes(text), &wantTexts)
	want := outcome(wantTexts, err) + outcome(nil, jx.DecodeBytes(text).Skip())
	for _, trickles := range []bool{false, true} {
		scan := func() *jsonval.Scanner {
			j := jsonval.Scan(text)
			if trickles {
				j.Reset(nil, &trickle{rest: text})
			}
			return j
		}
		var texts []string
		err := list(scan(), &texts)
		if got := outcome(texts, err) + outcome(nil, scan().Skip()); got != want {
			t.Fatalf("%q, trickling %t:\ngot  %s\nwant %s", text, trickles, got, want)
		}
	}
}

const sample = ` {"a key of some length" : [0, -12.5e+3, 170, true, false, null, {}, []],
	"\u00e9\n": "é \"\\\/\b\f\r\t \ud83d\ude00 \ud83d\u0041 \ud83d\n \ude00", "": {"b":"!# ]"}} `

func TestScannerAgreesWithALibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const odd = "\"\\{}[]:,0123-+.eEtfnu \n\x00\x1f\x7f\x80\xa2\xdc\xff"
	for range 10_000 {
		text := []byte(sample)
		for range random.IntN(3) {
			text[random.IntN(len(text))] = odd[random.IntN(len(odd))]
		}
		wantSameAsLibrary(t, text[:min(len(text), random.IntN(2*len(text)))])
	}
	for _, depth := range []int{10_000, 10_001} {
		wantSameAsLibrary(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
	}
}

func FuzzScanner(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(wantSameAsLibrary)
}
