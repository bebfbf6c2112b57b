//go:build go1.25

package storewrap_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

var buffered = storewrap.WithReadYourWrites()

func TestBufferHidesALaggingReplicaFromItsOwnRequestOnly(t *testing.T) {
	store, r := storewrap.Wrap(lagging(newMemory()), buffered), newRequest(t)
	r.expect(store, "old")
	r.write(store, "newer")
	r.expect(store, "newer")
	newRequest(t).expect(store, "old")
	_ = store.Delete(r.ctx, session)
	r.expect(store, "")
	r.expectHeader("read(id)=3B write(id)=5B read(id)=5B[buf] delete(id) read(id)[buf,miss]")

	r.ctx = context.Background() // outside any request
	r.write(store, "newer")
	r.expect(store, "old")
}

func TestShadowReadShowsTheFaultUnderTheCure(t *testing.T) {
	store, r := storewrap.Wrap(lagging(newMemory()), buffered, storewrap.WithShadowReads()), newRequest(t)
	r.expect(store, "old")
	r.write(store, "newer")
	r.expect(store, "newer")
	r.expectHeader("read(id)=3B write(id)=5B read(id)=5B[buf] read(id)=3B[stale,shadow]")
}

func TestBufferAnswersExists(t *testing.T) {
	store, r := storewrap.Wrap(newMemory(), buffered), newRequest(t)
	r.write(store, "x")
	if found, _ := store.(storewrap.Exister).Exists(r.ctx, session); !found {
		t.Error("not found")
	}
	r.expectHeader("write(id)=1B exists(id)[buf]")
}

func TestPollerSeesAnotherRequestsWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, r := storewrap.Wrap(newMemory(), buffered), newRequest(t)
		r.write(store, "question")
		newRequest(t).write(store, "answer")
		for range 19 {
			_, _, _ = store.Read(r.ctx, session)
			time.Sleep(100 * time.Millisecond)
		}
		r.expect(store, "answer")
	})
}

// Each section waits for the replica before it ends, so the program is correct
// without the buffer. The section in the middle is another instance's.
func TestBufferKeepsAProgramThatAwaitsItsReplicaRight(t *testing.T) {
	for _, lag := range []time.Duration{50 * time.Microsecond, time.Millisecond, 24 * time.Millisecond, 30 * time.Millisecond, 400 * time.Millisecond} {
		for _, start := range []int{5, 0} { // from zero, the other instance deletes the key
			synctest.Test(t, func(t *testing.T) {
				replica := newMemory()
				add(context.Background(), replica, start)
				bare := storewrap.Funcs{
					ReadFunc: replica.Read,
					WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
						time.AfterFunc(lag, func() { _ = replica.Write(ctx, key, value, ttl) })
						return nil
					},
					DeleteFunc: func(ctx context.Context, key string) error {
						time.AfterFunc(lag, func() { _ = replica.Delete(ctx, key) })
						return nil
					},
				}
				store, r := withBuffer(bare), newRequest(t)
				section := func(via storewrap.Store, n int) {
					add(r.ctx, via, n)
					time.Sleep(lag + 1)
				}
				section(store, 1)
				section(bare, -1)
				section(store, 1)
				r.expect(replica, fmt.Sprint(start+1))
				r.Close()
				time.Sleep(time.Second)
			})
		}
	}
}

func TestBufferWaitsOnceForAStalledStoreAndStopsWithItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica := newMemory()
		store, r, start := withBuffer(storewrap.Funcs{ReadFunc: replica.Read, WriteFunc: discard.Write}), newRequest(t), time.Now()
		for i := range 50 {
			r.write(store, fmt.Sprint(i))
			r.expect(store, fmt.Sprint(i))
		}
		if took := time.Since(start); took > 30*time.Millisecond {
			t.Errorf("the request waited %v", took)
		}
		r.Close()
		time.Sleep(10 * time.Millisecond) // a watcher that is still there fails the test
	})
}

func TestBufferWithSeveralWrappers(t *testing.T) {
	t.Run("another store's key is not served", func(t *testing.T) {
		r := newRequest(t)
		r.write(storewrap.Wrap(newMemory(), buffered), "new")
		r.expect(storewrap.Wrap(newMemory(), buffered), "")
	})
	for name, store := range map[string]storewrap.Store{
		"over an observer":  storewrap.Wrap(storewrap.Wrap(lagging(newMemory())), buffered),
		"under an observer": storewrap.Wrap(storewrap.Wrap(lagging(newMemory()), buffered)),
		"twice":             storewrap.Wrap(storewrap.Wrap(lagging(newMemory()), buffered), buffered),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRequest(t)
			r.write(store, "new")
			r.expect(store, "new")
		})
	}
}

// TestBufferNeverLies holds every read against the store itself, which nobody
// else writes to. Writes go through two wrappers, alone or in parallel, take
// effect at any moment of their call, expire, and fail before or after that.
func TestBufferNeverLies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type fate struct {
			before, after time.Duration
			failure       int
		}
		rng, m, hits := rand.New(rand.NewPCG(4, 4)), newMemory(), 0
		unreliable := func(ctx context.Context, apply func() error) error {
			f := ctx.Value(fate{}).(fate)
			if time.Sleep(f.before); f.failure == 0 {
				return errRefused
			}
			err := apply()
			if time.Sleep(f.after); f.failure == 1 {
				return context.DeadlineExceeded
			}
			return err
		}
		backend := storewrap.Funcs{
			ReadFunc: m.Read,
			WriteFunc: func(ctx context.Context, key string, value []byte, ttl time.Duration) error {
				return unreliable(ctx, func() error { return m.Write(ctx, key, value, ttl) })
			},
			DeleteFunc: func(ctx context.Context, key string) error {
				return unreliable(ctx, func() error { return m.Delete(ctx, key) })
			},
		}
		stores := []storewrap.Store{storewrap.Wrap(backend, buffered), storewrap.Wrap(backend, buffered), storewrap.Wrap(backend)}
		millis := func(n int) time.Duration { return time.Duration(rng.IntN(n)) * time.Millisecond }
		for range 300 {
			r := newRequest(t)
			for range 12 {
				var wg sync.WaitGroup
				for range 1 + rng.IntN(3) {
					ctx := context.WithValue(r.ctx, fate{}, fate{millis(5), millis(5), rng.IntN(12)})
					store, key, value, ttl, delay := stores[rng.IntN(3)], fmt.Sprint(rng.IntN(2)), []byte("abc")[:rng.IntN(4)], 10*millis(4), millis(5)
					wg.Add(1)
					go func() {
						defer wg.Done()
						if time.Sleep(delay); len(value) == 3 {
							_ = store.Delete(ctx, key)
						} else {
							_ = store.Write(ctx, key, value, ttl)
						}
						clear(value)
					}()
				}
				wg.Wait()
				for range 3 {
					time.Sleep(millis(12))
					key := fmt.Sprint(rng.IntN(2))
					got, found, _ := stores[rng.IntN(2)].Read(r.ctx, key)
					if want, exists, _ := m.Read(r.ctx, key); !bytes.Equal(got, want) || found != exists {
						t.Fatalf("read %q, %v, but the store has %q, %v: %s", got, found, want, exists, r.Line(nil))
					}
					clear(got)
				}
			}
			hits += strings.Count(r.Line(nil).String(), "buf")
		}
		if hits < 300 {
			t.Errorf("the buffer served only %d reads", hits)
		}
	})
}

func TestBufferIsBounded(t *testing.T) {
	for _, c := range []struct{ keys, size, want int }{{1000, 1, 256}, {5, 12 << 20, 2}, {1, 33 << 20, 0}} {
		r, value, served := newRequest(t), make([]byte, c.size), 0
		store := storewrap.Wrap(discard, storewrap.WithBufferWindow(time.Hour))
		for i := range c.keys {
			_ = store.Write(r.ctx, fmt.Sprint(i), value, 0)
		}
		for i := range c.keys {
			if _, found, _ := store.Read(r.ctx, fmt.Sprint(i)); found {
				served++
			}
		}
		r.Close()
		if served != c.want {
			t.Errorf("%+v: served %d", c, served)
		}
	}
}

var discard = storewrap.Funcs{
	ReadFunc:  func(context.Context, string) ([]byte, bool, error) { return nil, false, nil },
	WriteFunc: func(context.Context, string, []byte, time.Duration) error { return nil },
}

// BenchmarkBuffer has a store that copies nothing, so it times the buffer alone. It also counts the store's reads.
func BenchmarkBuffer(b *testing.B) {
	for _, size := range []int{142, 42533} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			value, r, reads := make([]byte, size), newRequest(b), 0
			store := storewrap.Wrap(storewrap.Funcs{
				ReadFunc: func(context.Context, string) ([]byte, bool, error) {
					reads++
					return value, true, nil
				},
				WriteFunc: func(context.Context, string, []byte, time.Duration) error { return nil },
			}, buffered)
			b.ReportAllocs()
			b.ResetTimer()
			for i := range b.N {
				if i%8 == 0 {
					r = newRequest(b)
				}
				_ = store.Write(r.ctx, session, value, time.Hour)
				_, _, _ = store.Read(r.ctx, session)
			}
			b.ReportMetric(float64(reads)/float64(b.N), "reads/op")
		})
	}
}
