package storewrap_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// withBuffer has a window that no slow machine outlasts, and a namespace that keeps other tests' writes apart.
func withBuffer(store storewrap.Store) storewrap.Store {
	return storewrap.Wrap(store, storewrap.WithBufferWindow(time.Hour), storewrap.WithNamespace(random.Text()))
}

// add is one load-modify-save of a counter, which is absent at zero.
func add(ctx context.Context, store storewrap.Store, n int) {
	value, _, _ := store.Read(ctx, session)
	count, _ := strconv.Atoi(string(value))
	if count+n == 0 {
		_ = store.Delete(ctx, session)
		return
	}
	_ = store.Write(ctx, session, []byte(strconv.Itoa(count+n)), 0)
}

// The counter goes up and down, so its values recur all the time. A writer that
// uses the bare store stands for another instance.
func TestBufferKeepsALockedCounterRight(t *testing.T) {
	m := newMemory()
	store := withBuffer(m)
	var lock sync.Mutex // the program's own
	var writers sync.WaitGroup
	want := 0
	for seed, via := range []storewrap.Store{store, store, store, m, m} {
		writers.Add(1)
		go func() {
			defer writers.Done()
			rng := rand.New(rand.NewPCG(uint64(seed), 1))
			for range 100 {
				r := newRequest(t)
				for range 4 {
					lock.Lock()
					step := 2*rng.IntN(2) - 1
					add(r.ctx, via, step)
					want += step
					lock.Unlock()
					time.Sleep(time.Microsecond)
				}
			}
		}()
	}
	writers.Wait()
	value, _, _ := m.Read(context.Background(), session)
	if got, _ := strconv.Atoi(string(value)); got != want {
		t.Errorf("the counter is at %d, want %d", got, want)
	}
}

func TestBufferSeesEveryWriteOfAnotherInstance(t *testing.T) {
	for _, start := range []int{0, 1, -1} {
		for _, between := range []int{1, -1, -2} { // to a new value, back to the old one, to an absent key
			m, r := newMemory(), newRequest(t)
			store := withBuffer(m)
			add(context.Background(), m, start)
			add(r.ctx, store, 1)
			add(context.Background(), m, between)
			add(r.ctx, store, 10)
			r.expect(m, strconv.Itoa(start+1+between+10))
		}
	}
}

// replicated is a primary whose readers see the version at a position that the test moves.
type replicated struct {
	mu       sync.Mutex
	versions []string
	position func() int
}

func (s *replicated) store() storewrap.Store {
	write := func(_ context.Context, _ string, value []byte, _ time.Duration) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.versions = append(s.versions, string(value))
		return nil
	}
	return storewrap.Funcs{
		ReadFunc: func(context.Context, string) ([]byte, bool, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			value := s.versions[min(s.position(), len(s.versions)-1)]
			return []byte(value), value != "", nil
		},
		WriteFunc:  write,
		DeleteFunc: func(ctx context.Context, key string) error { return write(ctx, key, nil, 0) },
	}
}

func (s *replicated) moveTo(position int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position = func() int { return position }
}

func TestBufferOverAReplicaThatCatchesUp(t *testing.T) {
	s := &replicated{versions: []string{"idle"}}
	s.moveTo(0)
	store, earlier, r := withBuffer(s.store()), newRequest(t), newRequest(t)
	earlier.write(store, "another request's")
	r.write(store, "queued") // with no read before it
	r.expect(store, "queued")
	s.moveTo(1)
	r.expect(store, "queued")
	r.write(store, "answered")
	s.moveTo(2)
	r.expect(store, "answered")
	r.write(s.store(), "another instance's")
	s.moveTo(4)
	r.expect(store, "another instance's")
}

func TestBufferWindowMustBePositive(t *testing.T) {
	for _, window := range []time.Duration{0, -1} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("a window of %v was accepted", window)
				}
			}()
			storewrap.Wrap(newMemory(), storewrap.WithBufferWindow(window))
		}()
	}
}

func TestBufferOverALaggingStoreSeesAValueComeBack(t *testing.T) {
	store, r := withBuffer(lagging(newMemory())), newRequest(t)
	r.write(store, "new")
	r.expect(store, "new")
	newRequest(t).write(store, "old")
	r.expect(store, "old")
}

func TestBufferOverSeveralReplicasOfWhichOneLags(t *testing.T) {
	rng, s := rand.New(rand.NewPCG(1, 1)), &replicated{versions: []string{"0"}}
	s.position = func() int {
		if rng.Float64() < 0.3 {
			return max(0, len(s.versions)-2)
		}
		return len(s.versions) - 1
	}
	store := withBuffer(s.store())
	for i := range 1000 {
		r, value := newRequest(t), strconv.Itoa(i+1)
		r.write(store, value)
		r.expect(store, value)
	}
}
