package compare

import (
	"math"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// fisher returns the two-sided p-value of Fisher's exact test, as twice the
// smaller tail. Unlike a normal approximation it holds at any count.
func fisher(a, b analyzer.Rate) float64 {
	if a.Share() < b.Share() {
		a, b = b, a
	}
	// The chance that a gets as many of all the failures as it did, or more.
	failures, tail := a.Count+b.Count, 0.0
	all := logChoose(a.Total+b.Total, failures)
	for k := a.Count; k <= min(a.Total, failures); k++ {
		term := math.Exp(logChoose(a.Total, k) + logChoose(b.Total, failures-k) - all)
		if tail += term; term <= tail*1e-12 || tail >= 0.5 {
			break
		}
	}
	return min(1, 2*tail)
}

func logChoose(n, k int) float64 { return logFactorial(n) - logFactorial(k) - logFactorial(n-k) }

func logFactorial(n int) float64 {
	v, _ := math.Lgamma(float64(n) + 1)
	return v
}
