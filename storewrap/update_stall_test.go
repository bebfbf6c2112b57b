//go:build go1.25

package storewrap_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

// foreignLocker hides all but the public methods of its leases.
type foreignLocker struct{ storewrap.Locker }

func (l foreignLocker) Lock(ctx context.Context, key string) (storewrap.Lease, error) {
	lease, err := l.Locker.Lock(ctx, key)
	return struct{ storewrap.Lease }{lease}, err
}

func TestStalledSaveLosesNoUpdate(t *testing.T) {
	const stall = 3500 * time.Millisecond
	// Each of these stands for the first save. Calling land makes it take effect.
	stalls := map[string]func(ctx context.Context, land func()) error{
		"ignores its context": func(_ context.Context, land func()) error {
			time.Sleep(stall)
			land()
			return nil
		},
		"outlasts every limit": func(_ context.Context, land func()) error {
			time.Sleep(30 * time.Second)
			land()
			return nil
		},
		"lands after its deadline": func(ctx context.Context, land func()) error {
			time.AfterFunc(stall, land)
			<-ctx.Done()
			return ctx.Err()
		},
		"lands again after a retry": func(_ context.Context, land func()) error {
			time.AfterFunc(2*stall, land)
			time.Sleep(3 * time.Second)
			land()
			return nil
		},
	}
	for name, stalled := range stalls {
		own := storewrap.NewLocker(storewrap.LockLimits{Wait: time.Minute})
		for kind, locks := range map[string]storewrap.Locker{"own": own, "foreign": foreignLocker{own}} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					m := newMemory()
					slow := storewrap.Funcs{ReadFunc: m.Read, WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
						return stalled(ctx, func() { _ = m.Write(ctx, key, value, ttl) })
					}}
					ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
					defer cancel()
					var first sync.WaitGroup
					first.Go(func() { _ = storewrap.Update(ctx, slow, locks, session, 0, appendX) })
					synctest.Wait()
					err := storewrap.Update(context.Background(), m, locks, session, 0, appendX)
					first.Wait()
					time.Sleep(time.Minute)
					if got, _, _ := m.Read(context.Background(), session); err != nil || string(got) != "xx" {
						t.Errorf("the value is %q, and the second update returned %v", got, err)
					}
				})
			})
		}
	}
}

func TestLateCopyOfASaveUndoesNoUpdate(t *testing.T) {
	for _, delay := range []time.Duration{11 * time.Second, 100 * time.Second} {
		for _, resends := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				m, locks, ctx := newMemory(), storewrap.NewLocker(storewrap.LockLimits{}), context.Background()
				slow := storewrap.Funcs{ReadFunc: m.Read, WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
					time.AfterFunc(delay, func() { _ = m.Write(ctx, key, value, ttl) })
					time.Sleep(3 * time.Second)
					if !resends || ctx.Err() != nil {
						return os.ErrDeadlineExceeded
					}
					return m.Write(ctx, key, value, ttl)
				}}
				start := time.Now()
				_ = storewrap.Update(ctx, slow, locks, session, 0, appendX)
				for storewrap.Update(ctx, m, locks, session, 0, appendX) != nil {
					if waited := time.Since(start); waited > 3*time.Minute || !resends && waited > delay+2*time.Second {
						t.Fatalf("the key is still locked after %v", waited)
					}
				}
				time.Sleep(time.Hour)
				newRequest(t).expect(m, "xx")
			})
		}
	}
}

func TestClientThatLeavesDoesNotAbandonASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, leave := context.WithCancel(context.Background())
		store := storewrap.Funcs{ReadFunc: newMemory().Read, WriteFunc: func(ctx context.Context, _ string, _ []byte, _ time.Duration) error {
			leave()
			return ctx.Err()
		}}
		locks := storewrap.NewLocker(storewrap.LockLimits{})
		if err := storewrap.Update(ctx, store, locks, session, 0, appendX); err != nil {
			t.Errorf("the save was canceled: %v", err)
		}
		if err := storewrap.Update(ctx, store, locks, session, 0, appendX); !errors.Is(err, context.Canceled) {
			t.Errorf("a save began after the cancellation: %v", err)
		}
	})
}

func TestLockLostDuringASaveIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Update cannot know that this lease is too short for its renewals.
		locks := foreignLocker{storewrap.NewLocker(storewrap.LockLimits{Lease: time.Millisecond})}
		slow := storewrap.Funcs{ReadFunc: newMemory().Read, WriteFunc: func(context.Context, string, []byte, time.Duration) error {
			time.Sleep(2 * time.Second)
			return nil
		}}
		err := storewrap.Update(context.Background(), slow, locks, session, 0, appendX)
		if err == nil || errors.Is(err, storewrap.ErrLockLost) {
			t.Errorf("got %v, want an error that does not deny the save", err)
		}
		time.Sleep(time.Minute)
	})
}
