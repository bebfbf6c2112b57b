package span

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// setNodeState takes an attribute of a reading.
func (s *Span) setNodeState(f Field, text []byte) {
	count := max(intake.Integer(text), 0)
	switch f {
	case nodeRole:
		s.node.IsReplica = string(text) == attr.Replica
	case nodeLogged:
		s.node.Logged = isTrue(text)
	case nodeReplicas:
		s.node.Replicas = count
	case nodeUnwatched:
		s.node.UnwatchedReplicas = count
	case nodeRefused:
		s.node.Refused, s.node.CountsRefusals = count, true
	case nodeEvicted:
		s.node.Evicted = count
	case nodeExpired:
		s.node.Expired = count
	case nodeRestarts:
		s.node.Restarts = count
	}
}

func (b *Builder) addReading() {
	b.Records.Readings.Append(diag.Reading{Start: b.Op.Start, End: b.Op.End, Node: b.Op.Instance, NodeState: b.node})
}
