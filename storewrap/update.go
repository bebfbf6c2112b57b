package storewrap

import (
	"context"
	"errors"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// The failures of [Update]. After either, nothing was saved.
var (
	ErrLockTimeout = errors.New("storewrap: timed out waiting for the key's lock")
	ErrLockLost    = errors.New("storewrap: the key's lock expired before the save")
)

// Locker hands out one lock per key. Locks are leases: one that is held too
// long, or whose holder died, passes to the next in line. [Update] renews
// the lease for as long as its save takes.
type Locker interface {
	// Lock waits a bounded time, and then fails with [ErrLockTimeout].
	Lock(ctx context.Context, key string) (Lease, error)
}

// Lease is a held lock. Its methods may be called concurrently.
type Lease interface {
	// Renew restarts the lease, or fails with [ErrLockLost].
	Renew(ctx context.Context) error
	// Release frees the lock if it is still held.
	Release(ctx context.Context)
}

// LockLimits bounds a [Locker]. The zero value gives the defaults.
type LockLimits struct {
	// Lease is how long a lock is held before others may take it: 3 s.
	Lease time.Duration
	// Wait is how long Lock waits: 10 s, which outlasts a dead holder's lease.
	Wait time.Duration
}

// OrDefault fills in the limits that are not set.
func (l LockLimits) OrDefault() LockLimits {
	if l.Lease <= 0 {
		l.Lease = 3 * time.Second
	}
	if l.Wait <= 0 {
		l.Wait = 10 * time.Second
	}
	return l
}

// waitKey marks the context of a load under a lock, and holds the wait.
type waitKey struct{}

// Update loads a key, passes its value to modify and saves the result, all
// under the key's lock. The load bypasses the buffer and records the wait.
//
// Keep modify short, and await a client's answer between two updates. If
// modify outlasts the lease, waiting requests go ahead, and Update returns
// [ErrLockLost] and does not save over them.
//
// The lock is kept for as long as the save takes. A save that has begun obeys
// the deadline of ctx, but is not canceled with it.
//
// The store of package goredis loads from the primary, and has Redis refuse a
// save that arrives after a later update has loaded. Any other store must read
// from its primary. If its save gets no answer or is sent twice, a copy may still
// be on its way. The key then stays locked for up to 40 leases, and other updates
// fail with [ErrLockTimeout], since that copy would undo them.
func Update(ctx context.Context, store Store, locks Locker, key string, ttl time.Duration,
	modify func(value []byte, found bool) ([]byte, error),
) error {
	start := time.Now()
	lease, err := locks.Lock(ctx, key)
	loadCtx := context.WithValue(ctx, waitKey{}, time.Since(start))
	if err != nil {
		if w, ok := store.(interface {
			failLoad(context.Context, string, error)
		}); ok {
			w.failLoad(loadCtx, key, err)
		}
		return err
	}
	held := &hold{lease: lease, ctx: context.WithoutCancel(ctx)}
	defer held.release()

	value, found, err := store.Read(held.fence.Loading(loadCtx), key)
	if err != nil {
		return err
	}
	before := digestOf(value, found) // modify may change value in place
	if value, err = modify(value, found); err != nil {
		return err
	}
	after := digestOf(value, true)
	landed := func(ctx context.Context) bool {
		stored, found, err := store.Read(capture.Mute(ctx), key)
		return err == nil && after != before && digestOf(stored, found) == after
	}
	return held.save(ctx, func(ctx context.Context) error { return store.Write(ctx, key, value, ttl) }, landed)
}

// digestOf identifies a value, and is zero for none.
func digestOf(value []byte, found bool) diag.ID {
	if !found {
		return 0
	}
	return diag.Fingerprint("", value)
}

// failLoad records the load that never got its lock.
func (w *wrapped) failLoad(ctx context.Context, key string, err error) {
	call := w.observer.Begin(ctx, diag.Read, key)
	call.End(err)
}
