package attr

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/mcpdiag/mcpdiag/diag"
)

// WatchedOp adds what the model holds about a call that a probe saw in the store's log.
func (l List) WatchedOp(op *diag.Op, session diag.ID) List {
	return l.Text(View, StoreView).Text(Instance, op.Instance.String()).ID(Session, session).
		Text(Op, op.Kind.String()).ID(Key, op.Key).ID(Field, op.Field).Size(Size, op.Size).ID(Fingerprint, op.Value).Count(TTL, int64(op.TTL)).
		Count(ReplicaLag, int64(op.Lag)).
		Flag(Miss, op.Is(diag.Miss)).Flag(Opaque, op.Is(diag.Opaque)).
		Flag(Deduced, op.Is(diag.Deduced)).Flag(Unacknowledged, op.Is(diag.Unacknowledged)).
		Flag(FromReplica, op.Is(diag.FromReplica)).Flag(Unreplicated, op.Is(diag.Unreplicated)).Flag(Inspection, op.Is(diag.Inspection))
}

// Reading adds what the model holds about a reading.
func (l List) Reading(r *diag.Reading) List {
	role := Primary
	if r.IsReplica {
		role = Replica
	}
	if r.CountsRefusals {
		l = append(l, attribute.Int64(NodeRefused, r.Refused))
	}
	return l.Text(NodeRole, role).Text(Instance, r.Node.String()).Flag(NodeLogged, r.Logged).Count(NodeClockError, int64(r.ClockError)).
		Count(NodeReplicas, r.Replicas).Count(NodeUnwatched, r.UnwatchedReplicas).Text(NodeRefusedWith, r.RefusedWith.String()).
		Count(NodeEvicted, r.Evicted).Count(NodeExpired, r.Expired).Count(NodeRestarts, r.Restarts)
}
