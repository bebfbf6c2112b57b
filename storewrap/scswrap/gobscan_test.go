package scswrap

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
)

func TestScanAgreesWithTheContent(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	choices := []any{0, 1, int64(1), uint8(1), 0.5, true, false, "", "1", []byte("1"), strings.Repeat("x", 300), []string{"1"}}
	sums, contents := map[string]string{}, map[string]string{}
	for range 1500 {
		values, deadline, basic := map[string]any{}, time.Unix(1+rng.Int64N(2), 0), true
		content := fmt.Sprint(deadline.Unix())
		for _, key := range []string{"a", "b"}[:rng.IntN(3)] {
			n := rng.IntN(len(choices))
			values[key], content, basic = choices[n], fmt.Sprint(content, key, n), basic && n < len(choices)-1
		}
		data, err := scs.GobCodec{}.Encode(deadline, values)
		if _, scanned := scanBasic(data); err != nil || scanned != basic {
			t.Fatalf("%v: scanned is %v, %v", values, scanned, err)
		}
		sum := string(canonical(data))
		if sums[content] != "" && sums[content] != sum || contents[sum] != "" && contents[sum] != content {
			t.Fatalf("%s has two sums, or shares one with %s", content, contents[sum])
		}
		sums[content], contents[sum] = sum, content

		if _, scanned := scanBasic(data[:rng.IntN(len(data))]); scanned {
			t.Fatalf("a part of %v was taken for all of it", values)
		}
		data[rng.IntN(len(data))] = byte(rng.Uint32())
		scanBasic(data) // must end, and not panic
	}
}
