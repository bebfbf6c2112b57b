//go:build go1.25

package storewrap_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

func appendX(value []byte, _ bool) ([]byte, error) { return append(value, 'x'), nil }

func TestUpdateLosesNothing(t *testing.T) {
	m := newMemory()
	m.hook = func(string) error { runtime.Gosched(); return nil }
	store, locks := storewrap.Wrap(m, buffered), storewrap.NewLocker(storewrap.LockLimits{Lease: time.Hour, Wait: time.Hour})
	var wg sync.WaitGroup
	for range 48 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			r := newRequest(t)
			for range 5 { // each load must pass over this request's last save
				if err := storewrap.Update(r.ctx, store, locks, session, 0, appendX); err != nil {
					t.Error(err)
				}
			}
		}()
	}
	wg.Wait()
	if got := len(m.items[session].value); got != 240 {
		t.Errorf("%d of 240 updates survive", got)
	}
}

func TestUpdateOutlastsAStuckHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, locks := storewrap.Wrap(newMemory()), storewrap.NewLocker(storewrap.LockLimits{})
		answered, stuck := make(chan struct{}), make(chan error)
		go func() {
			stuck <- storewrap.Update(context.Background(), store, locks, session, 0, func([]byte, bool) ([]byte, error) {
				<-answered // by a request that needs the same lock
				return []byte("late"), nil
			})
		}()
		synctest.Wait()
		r := newRequest(t)
		if err := storewrap.Update(r.ctx, store, locks, session, 0, appendX); err != nil {
			t.Error(err)
		}
		r.expectHeader("read(id)[miss,wait:3000ms] write(id)=1B")
		close(answered)
		if err := <-stuck; !errors.Is(err, storewrap.ErrLockLost) {
			t.Errorf("got %v", err)
		}
		r.expect(store, "x")
	})
}

func TestWaitForALockIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, locks, r := storewrap.Wrap(newMemory()), storewrap.NewLocker(storewrap.LockLimits{Wait: time.Second}), newRequest(t)
		lease, _ := locks.Lock(r.ctx, session)
		defer lease.Release(r.ctx)
		ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
		defer cancel()
		if err := storewrap.Update(r.ctx, store, locks, "other", 0, appendX); err != nil {
			t.Errorf("another key: %v", err)
		}
		if err := storewrap.Update(ctx, store, locks, session, 0, appendX); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if err := storewrap.Update(r.ctx, store, locks, session, 0, appendX); !errors.Is(err, storewrap.ErrLockTimeout) {
			t.Errorf("got %v", err)
		}
		r.expectHeader("read(k1)[miss] write(k1)=1B read(id)[err,timeout,wait:20ms] read(id)[err,wait:1000ms]")
	})
}

func TestFailedUpdateSavesNothingAndUnlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, locks, start := newMemory(), storewrap.NewLocker(storewrap.LockLimits{}), time.Now()
		update := func(modify func([]byte, bool) ([]byte, error)) (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = cause.(error)
				}
			}()
			return storewrap.Update(context.Background(), m, locks, session, 0, modify)
		}
		failed, panicked := update(func([]byte, bool) ([]byte, error) { return nil, errRefused }), update(func([]byte, bool) ([]byte, error) { panic(errRefused) })
		m.hook = func(string) error { return errRefused }
		for _, err := range []error{failed, panicked, update(appendX), update(appendX)} {
			if !errors.Is(err, errRefused) {
				t.Errorf("got %v", err)
			}
		}
		if fmt.Sprint(m.calls) != "[read read read read]" || time.Since(start) != 0 {
			t.Errorf("calls %v, waited %v", m.calls, time.Since(start))
		}
	})
}

func TestExpiredLeaseCannotFreeItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, locks := context.Background(), storewrap.NewLocker(storewrap.LockLimits{Lease: 3 * time.Second, Wait: 2 * time.Second})
		first, _ := locks.Lock(ctx, session)
		time.Sleep(4 * time.Second)
		second, _ := locks.Lock(ctx, session)
		defer second.Release(ctx)
		for range 3 {
			first.Release(ctx)
			if _, err := locks.Lock(ctx, session); !errors.Is(err, storewrap.ErrLockTimeout) || second.Renew(ctx) != nil {
				t.Fatalf("the renewed lock was not kept: %v", err)
			}
		}
	})
}

func TestOutboxHandsEachReplyToItsOwnRequestOnce(t *testing.T) {
	ctx, outbox := context.Background(), storewrap.NewOutbox(time.Hour)
	addresses := [][2]string{{"a", "1"}, {"a", "2"}, {"b", "1"}, {"a1", ""}}
	var taken atomic.Int32
	var wg sync.WaitGroup
	for _, to := range addresses {
		reply := fmt.Append(nil, to)
		_ = outbox.Put(ctx, to[0], to[1], reply)
		clear(reply)
		for range 8 {
			wg.Add(1)
			go func() {
				defer wg.Done()
				if got, found, _ := outbox.Take(ctx, to[0], to[1]); found {
					if taken.Add(1); string(got) != fmt.Sprint(to) {
						t.Errorf("%v got %q", to, got)
					}
				}
			}()
		}
	}
	if wg.Wait(); int(taken.Load()) != len(addresses) {
		t.Errorf("%d replies taken", taken.Load())
	}
}

func TestOutboxExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, outbox := context.Background(), storewrap.NewOutbox(0)
		_ = outbox.Put(ctx, session, "forgotten", nil)
		_ = outbox.Put(ctx, session, "replaced", nil)
		time.Sleep(40 * time.Second)
		_ = outbox.Put(ctx, session, "replaced", nil)
		time.Sleep(40 * time.Second)
		for id, want := range map[string]bool{"forgotten": false, "replaced": true} {
			if _, found, _ := outbox.Take(ctx, session, id); found != want {
				t.Errorf("%s: found is %v", id, found)
			}
		}
	})
}

func BenchmarkUpdate(b *testing.B) {
	for name, goroutines := range map[string]int{"alone": 0, "contended": 24} {
		b.Run(name, func(b *testing.B) {
			locks := storewrap.NewLocker(storewrap.LockLimits{})
			update := func() { _ = storewrap.Update(context.Background(), discard, locks, session, 0, appendX) }
			if b.ReportAllocs(); goroutines == 0 {
				b.ResetTimer()
				for range b.N {
					update()
				}
				return
			}
			b.SetParallelism(goroutines)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					update()
				}
			})
		})
	}
}
