package storewrap

import (
	"context"
	"sync"
	"time"
)

// NewLocker returns a Locker for the goroutines of one process. It serves
// waiters in order, and keeps nothing for a key that nobody holds or awaits.
func NewLocker(limits LockLimits) Locker {
	return &localLocker{limits: limits.OrDefault(), locks: map[string]*localLock{}}
}

type localLocker struct {
	limits LockLimits
	mu     sync.Mutex
	locks  map[string]*localLock
}

type localLock struct {
	held  chan struct{} // full while the lock is held
	users int
}

func (l *localLocker) Lock(ctx context.Context, key string) (Lease, error) {
	l.mu.Lock()
	lock := l.locks[key]
	if lock == nil {
		lock = &localLock{held: make(chan struct{}, 1)}
		l.locks[key] = lock
	}
	lock.users++
	l.mu.Unlock()

	lease := &localLease{locker: l, lock: lock, key: key}
	if err := lock.take(ctx, l.limits.Wait); err != nil {
		lease.leave()
		return nil, err
	}
	lease.expiry = time.AfterFunc(l.limits.Lease, lease.free)
	return lease, nil
}

func (l *localLock) take(ctx context.Context, wait time.Duration) error {
	select {
	case l.held <- struct{}{}:
		return nil
	default:
	}
	select {
	case l.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return ErrLockTimeout
	}
}

// localLease is held while its timer runs, or while it is pinned.
type localLease struct {
	locker *localLocker
	lock   *localLock
	key    string

	mu     sync.Mutex
	expiry *time.Timer
	pinned bool
}

func (l *localLease) Renew(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.pinned:
	case l.expiry.Stop():
		l.expiry.Reset(l.locker.limits.Lease)
	default:
		return ErrLockLost
	}
	return nil
}

// Pin keeps the lock until Release. Its holder cannot die without its waiters.
func (l *localLease) Pin(context.Context) (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.pinned && !l.expiry.Stop() {
		return 0, ErrLockLost
	}
	l.pinned = true
	return l.locker.limits.Lease, nil
}

func (l *localLease) Release(context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pinned || l.expiry.Stop() {
		l.pinned = false
		l.free()
	}
}

func (l *localLease) free() {
	<-l.lock.held
	l.leave()
}

func (l *localLease) leave() {
	l.locker.mu.Lock()
	defer l.locker.mu.Unlock()
	if l.lock.users--; l.lock.users == 0 {
		delete(l.locker.locks, l.key)
	}
}
