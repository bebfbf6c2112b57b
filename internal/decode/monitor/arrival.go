package monitor

import "github.com/mcpdiag/mcpdiag/diag"

// noteArrivals gives the primary's writes the time that they took to reach a replica, whose
// clock is ahead by shift. A value that was written more than once cannot be matched, and gets none.
func (s *store) noteArrivals(replica *profile, shift diag.Time) {
	for _, op := range s.evidence.Records.Ops.All() {
		if op.Instance != s.instance || op.Kind != diag.Write || op.Value == 0 || int(op.Value) > len(s.values.hashes) {
			continue
		}
		value := s.values.hashes[op.Value-1]
		sent, applied := s.primary.writes[value], replica.writes[value]
		if sent == op.Start && applied > 0 {
			op.Lag = max(op.Lag, diag.MicrosOf((applied - shift).Sub(sent)))
		}
	}
}
