package diag

import "testing"

func TestShareOf(t *testing.T) {
	for fraction, want := range map[float64]string{7: "100%", 1: "100%", 0.5: "50%", 0.1: "10%", 0.333: "33%", 0.015: "1.5%", 0.005: "0.5%", 0.0001: "0.01%", 0: "0.01%"} {
		share := ShareOf(fraction)
		if share.String() != want || ShareOf(share.Fraction()) != share {
			t.Errorf("%g: got %s, want %s", fraction, share, want)
		}
	}
}
