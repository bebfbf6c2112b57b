package fence

import (
	"context"
	"sync/atomic"
)

// PrimaryRead asks a store that reads from a replica to read from its primary
// this once. Like a [Fence], it travels in the context. The zero value is ready.
type PrimaryRead struct{ granted atomic.Bool }

type primaryKey struct{}

// Context returns the context of the read.
func (p *PrimaryRead) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, primaryKey{}, p)
}

// Granted reports whether the store did read from its primary.
func (p *PrimaryRead) Granted() bool { return p.granted.Load() }

// GrantPrimary reports whether ctx asks for the primary. The caller must then read from it.
func GrantPrimary(ctx context.Context) bool {
	p, asked := ctx.Value(primaryKey{}).(*PrimaryRead)
	if asked {
		p.granted.Store(true)
	}
	return asked
}
