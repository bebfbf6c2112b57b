package goredis

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-redsync/redsync/v4"
	pool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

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
	held := &lease{
		turn:  turn,
		mutex: l.mutexes.NewMutex(l.prefix+key, redsync.WithExpiry(l.limits.Lease), redsync.WithTimeoutFactor(1)),
	}
	// A waiter that had to queue pauses like one that polls. Otherwise a busy
	// instance would pass the lock among its own and starve the others.
	time.Sleep(min(time.Since(start).Truncate(50*time.Microsecond), retryDelay()))
	if err := held.acquire(ctx, start.Add(l.limits.Wait)); err != nil {
		turn.Release(ctx)
		return nil, err
	}
	return held, nil
}

type lease struct {
	turn  storewrap.Lease
	mutex *redsync.Mutex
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

func (l *lease) Renew(ctx context.Context) error {
	extended, err := l.mutex.ExtendContext(own(ctx))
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
