package facts

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// simulateRefusals returns a node's readings over a run, and the periods of the
// requests that failed. Other clients cause refusals at a rate per second.
func simulateRefusals(random *rand.Rand, othersRate float64, ours bool) (list readings, failed []period) {
	var now diag.Time
	var refused int64
	pass := func(d time.Duration) {
		for left := d.Seconds() - random.ExpFloat64()/othersRate; left > 0; left -= random.ExpFloat64() / othersRate {
			refused++
		}
		now = now.Add(d)
		list = append(list, &diag.Reading{Start: now, End: now, NodeState: diag.NodeState{Refused: refused}})
	}
	for range 5 {
		pass(100 * time.Millisecond)
	}
	for range 40 {
		if ours {
			refused++
		}
		failed = append(failed, period{now + 1, now.Add(time.Millisecond)})
		pass(time.Millisecond + time.Duration(random.Int64N(int64(3*time.Millisecond))))
	}
	return list, failed
}

func TestRefusalsFollowOnlyWhenTheyAreOurs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, rate := range []float64{0.01, 10, 200, 5000} {
		for range 200 {
			list, failed := simulateRefusals(random, rate, false)
			if list.refusalsFollow(failed, failed) {
				t.Fatalf("%g refusals a second by other clients were taken for ours", rate)
			}
			list, failed = simulateRefusals(random, rate, true)
			if rate <= 200 && !list.refusalsFollow(failed, failed) {
				t.Fatalf("our refusals were missed among %g a second", rate)
			}
		}
	}
}
