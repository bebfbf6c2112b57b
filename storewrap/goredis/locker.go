package goredis

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4"
	pool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/fence"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// NewLocker returns locks that hold across instances, in keys that start with
// prefix + "lock:". The goroutines of one process queue in order, and only the
// first in line polls Redis, so share one Locker per process.
func NewLocker(client redis.UniversalClient, prefix string, limits storewrap.LockLimits) storewrap.Locker {
	limits = limits.OrDefault()
	return &locker{
		mutexes: redsync.New(pool.NewPool(client)),
		queue:   storewrap.NewLocker(limits),
		prefix:  prefix + "lock:",
		limits:  limits,
	}
}

type locker struct {
	mutexes *redsync.Redsync
	queue   storewrap.Locker // only orders the waiters; Redis decides who holds a lock
	prefix  string
	limits  storewrap.LockLimits
}

func retryDelay() time.Duration { return time.Millisecond + rand.N(4*time.Millisecond) }

func (l *locker) Lock(ctx context.Context, key string) (storewrap.Lease, error) {
	start := time.Now()
	turn, err := l.queue.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	held := &lease{locker: l, turn: turn, mutex: l.mutex(l.prefix+key, l.limits.Lease, "")}
	// A waiter that had to queue pauses like one that polls. Otherwise a busy
	// instance would pass the lock among its own and starve the others.
	time.Sleep(min(time.Since(start).Truncate(50*time.Microsecond), retryDelay()))
	if err := held.acquire(ctx, start.Add(l.limits.Wait)); err != nil {
		turn.Release(ctx)
		return nil, err
	}
	return held, nil
}

// mutex returns a handle on a lock. A value names a lock that is held already.
func (l *locker) mutex(name string, expiry time.Duration, value string) *redsync.Mutex {
	// With more tries than one, redsync before 4.13 hides the server's error from TryLock.
	return l.mutexes.NewMutex(name, redsync.WithTries(1), redsync.WithExpiry(expiry), redsync.WithTimeoutFactor(1), redsync.WithValue(value))
}

type lease struct {
	locker *locker
	turn   storewrap.Lease
	mutex  *redsync.Mutex
	pinned atomic.Bool
	kept   atomic.Pointer[time.Time]
}

func (l *lease) acquire(ctx context.Context, deadline time.Time) error {
	// An attempt that is cut short could leave a lock that nobody releases.
	attempt := own(context.WithoutCancel(ctx))
	for ctx.Err() == nil {
		err := l.mutex.TryLockContext(attempt)
		_ = l.turn.Renew(ctx) // a lost turn only adds a poller
		if err == nil || redisFailed(err) {
			return err
		}
		if time.Now().After(deadline) {
			return storewrap.ErrLockTimeout
		}
		time.Sleep(retryDelay())
	}
	return ctx.Err()
}

// redisFailed tells an outage from a lock that is somebody else's.
func redisFailed(err error) bool {
	return errors.As(err, new(*redsync.RedisError))
}

// Pin lengthens the lease, so that it outlasts a stall that also holds up renewals.
func (l *lease) Pin(ctx context.Context) (time.Duration, error) {
	l.pinned.Store(true)
	return l.locker.limits.Lease, l.Renew(ctx)
}

// Keep makes the lock last even if this process ends.
func (l *lease) Keep(ctx context.Context, until time.Time) error {
	l.kept.Store(&until)
	return l.Renew(ctx)
}

func (l *lease) Renew(ctx context.Context) error {
	expiry := l.locker.limits.Lease
	if l.pinned.Load() {
		expiry *= fence.SaveLeases
	}
	until := l.kept.Load()
	if until != nil {
		expiry = max(expiry, time.Until(*until))
	}
	// A handle has one expiry, and is not safe for concurrent use.
	extended, err := l.locker.mutex(l.mutex.Name(), expiry, l.mutex.Value()).ExtendContext(own(ctx))
	switch {
	case extended:
		_ = l.turn.Renew(ctx)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case redisFailed(err):
		return err
	}
	return storewrap.ErrLockLost
}

func (l *lease) Release(ctx context.Context) {
	_, _ = l.mutex.UnlockContext(own(ctx)) // if this fails, the lease runs out
	l.turn.Release(ctx)
}
