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

// localLease is held for as long as its timer is running.
type localLease struct {
	locker *localLocker
	lock   *localLock
	key    string
	expiry *time.Timer
}

func (l *localLease) Renew(context.Context) error {
	if !l.expiry.Stop() {
		return ErrLockLost
	}
	l.expiry.Reset(l.locker.limits.Lease)
	return nil
}

func (l *localLease) Release(context.Context) {
	if l.expiry.Stop() {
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
