// Package goredis fits mcpdiag to go-redis v9. [Instrument] records the commands
// of existing code. [NewStore], [NewLocker] and [NewOutbox] keep sessions,
// locks and replies in Redis, where every instance sees them.
package goredis

import "context"

// ownKey marks the commands that this package sends, or is recording already. The
// hook skips them: a lock is not session data, and storewrap.Wrap records a Store.
type ownKey struct{}

func own(ctx context.Context) context.Context { return context.WithValue(ctx, ownKey{}, true) }
