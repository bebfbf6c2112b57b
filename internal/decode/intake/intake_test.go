package intake_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// expand reads pieces of a file that grow by a ratio, and returns how far they had grown when they were refused.
func expand(in *intake.Input, pieces, ratio int) (expanded int, refused bool) {
	piece := make([]byte, 64<<10)
	for range pieces {
		_, _ = in.Write(piece)
		for range ratio {
			expanded += len(piece)
			if in.Expand(len(piece)) != nil {
				return expanded, true
			}
		}
	}
	return expanded, false
}

func TestPaddingDoesNotDelayARefusal(t *testing.T) {
	for _, padding := range []int{0, 1, 1000} {
		in := new(intake.Evidence).Open("input")
		expand(in, padding, 2)
		if n, refused := expand(in, 100, 1000); !refused || n > limit.FreeBytes*5/4 {
			t.Errorf("behind %d pieces: %d MiB, refused %t", padding, n>>20, refused)
		}
	}
}

func TestExpansionWithinTheLimit(t *testing.T) {
	if n, refused := expand(new(intake.Evidence).Open("input"), 100, limit.BytesPerByte); refused {
		t.Errorf("refused after %d MiB", n>>20)
	}
}

func TestInteger(t *testing.T) {
	const digits = "1799000001234567891"
	for n := 1; n <= len(digits); n++ {
		for place := range n {
			for c := range 256 {
				text := []byte(digits[:n])
				text[place] = byte(c)
				f, _ := strconv.ParseFloat(string(text), 64)
				want := int64(max(min(f, math.MaxInt64/2), math.MinInt64/2))
				if exact, err := strconv.ParseUint(string(text), 10, 64); err == nil {
					want = int64(exact)
				}
				if got := intake.Integer(text); got != want {
					t.Fatalf("%q: got %d, want %d", text, got, want)
				}
			}
		}
	}
}
