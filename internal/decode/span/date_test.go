package span_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

func TestDatesDoNotDependOnTheOneBefore(t *testing.T) {
	for _, usual := range []string{
		"2027-01-02T16:45:10.267761Z", "2027-01-02T16:45:59+05:30", "2027-01-02 16:45:00.123456789", "2027-01-02T16:45:10.1234567891Z",
	} {
		for place := range len(usual) {
			for _, c := range []byte("01569.,:+-Z T") {
				text := []byte(usual)
				text[place] = c
				for _, text := range [][]byte{text, text[:place+1]} {
					var fresh, used span.Dates
					if used.Parse([]byte(usual)) == 0 {
						t.Fatalf("%s was not read", usual)
					}
					if got, want := used.Parse(text), fresh.Parse(text); got != want {
						t.Errorf("%s after %s: got %d, want %d", text, usual, got, want)
					}
				}
			}
		}
	}
}
