package stats

import "math"

// Excess returns the chance that a gets as many of all the hits as it did, or
// more, if a and b have the same rate. It is one tail of Fisher's exact test,
// which holds at any count. Chances above a half are returned as a half.
func Excess(a, b Tally) float64 {
	const most = 0.5
	if a.Count*b.Total <= b.Count*a.Total {
		return most
	}
	hits, tail := a.Count+b.Count, 0.0
	all := logChoose(a.Total+b.Total, hits)
	for k := a.Count; k <= min(a.Total, hits); k++ {
		term := math.Exp(logChoose(a.Total, k) + logChoose(b.Total, hits-k) - all)
		tail += term
		if term <= tail*1e-12 || tail >= most {
			break
		}
	}
	return min(tail, most)
}

// Fisher returns the two-sided p-value of Fisher's exact test, as twice the smaller tail.
func Fisher(a, b Rate) float64 {
	x, y := Tally{a.Count, a.Total}, Tally{b.Count, b.Total}
	return 2 * min(Excess(x, y), Excess(y, x))
}

func logChoose(n, k int) float64 { return logFactorial(n) - logFactorial(k) - logFactorial(n-k) }

func logFactorial(n int) float64 {
	v, _ := math.Lgamma(float64(n) + 1)
	return v
}
