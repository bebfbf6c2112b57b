// Package stats holds the little statistics that verdicts and comparisons rest on.
package stats

import "math"

// Rate is a count out of a total.
type Rate struct {
	Count int `json:"count"`
	Total int `json:"total"`
	// Low and High bound the 95% Wilson interval.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// NewRate computes the interval.
func NewRate(count, total int) Rate {
	r := Rate{Count: count, Total: total, High: 1}
	if total > 0 {
		const z = 1.96
		n, p := float64(total), r.Share()
		mid, half := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
		r.Low, r.High = max(0, math.Floor((mid-half)/(1+z*z/n)*1e6)/1e6), min(1, math.Ceil((mid+half)/(1+z*z/n)*1e6)/1e6)
	}
	return r
}

// Share returns the count as a fraction of the total.
func (r Rate) Share() float64 { return float64(r.Count) / float64(max(r.Total, 1)) }

// Tally is a rate that is still being counted.
type Tally struct{ Count, Total int }

// Add counts one trial.
func (t *Tally) Add(hit bool) {
	t.Total++
	if hit {
		t.Count++
	}
}

// Rate returns the tally with its interval.
func (t Tally) Rate() Rate { return NewRate(t.Count, t.Total) }
