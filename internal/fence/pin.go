package fence

import (
	"context"
	"time"
)

// SaveLeases is how many leases a save is given to land. With the default
// limits that is 9 s, so a waiter outlasts a holder that dies while it saves.
const SaveLeases = 3

// Pinner is a storewrap.Lease that can be made safe for a save.
type Pinner interface {
	// Pin renews the lock. From then on it lasts at least SaveLeases leases
	// from each renewal. Pin returns the length of one lease.
	Pin(ctx context.Context) (time.Duration, error)
}

// Keeper is a storewrap.Lease that can outlast its holder's process.
type Keeper interface {
	// Keep renews the lock. It then lasts until the given time, or until it is released.
	Keep(ctx context.Context, until time.Time) error
}
