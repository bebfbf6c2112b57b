package rediswatch

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// However far a node's clock is off, and however it drifts, a translated time is within the stated error.
func TestClockErrorHolds(t *testing.T) {
	const start, run = diag.Time(1_800_000_000 * time.Second), diag.Time(time.Minute)
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		ahead, drift := diag.Time(random.Int64N(int64(2*time.Hour)))-diag.Time(time.Hour), (random.Float64()-0.5)*200e-6
		onNode := func(t diag.Time) diag.Time { return t + ahead + diag.Time(drift*float64(t-start)) }
		measure := func(at diag.Time) (o offset) {
			for range clockMarks {
				out, back := diag.Time(random.Int64N(1e6)), diag.Time(random.Int64N(3e6))
				o.narrow(at, onNode(at+out), at+out+back)
				at += out + back
			}
			return o
		}
		c := measure(start)
		c.widen(measure(start + run))
		truth := start + diag.Time(random.Int64N(int64(run)))
		const driftWhileMeasuring = 10 * time.Microsecond
		if off := c.translate(onNode(truth)).Sub(truth).Abs(); off > c.error()+driftWhileMeasuring {
			t.Fatalf("off by %s, with a stated error of %s", off, c.error())
		}
	}
}
