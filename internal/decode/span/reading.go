package span

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// setReading takes an attribute of a reading.
func (s *Span) setReading(f Field, text []byte) {
	count := max(intake.Integer(text), 0)
	switch f {
	case nodeRole:
		s.node.IsReplica = string(text) == attr.Replica
	case nodeLogged:
		s.node.Logged = isTrue(text)
	case nodeClockError:
		s.node.ClockError = min(time.Duration(count), time.Minute)
	case nodeReplicas:
		s.node.Replicas = count
	case nodeUnwatched:
		s.node.UnwatchedReplicas = count
	case nodeRefused:
		s.node.Refused, s.node.CountsRefusals = count, true
	case nodeRefusedWith:
		s.node.RefusedWith = diag.ParseRefusals(string(text))
	case nodeEvicted:
		s.node.Evicted = count
	case nodeExpired:
		s.node.Expired = count
	case nodeRestarts:
		s.node.Restarts = count
	}
}

func (b *Builder) addReading() {
	b.node.Start, b.node.End, b.node.Node = b.Op.Start, b.Op.End, b.Op.Instance
	b.Records.Readings.Append(b.node)
}
