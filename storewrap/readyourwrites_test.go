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
	versions []string
	position func() int
}

func (s *replicated) store() storewrap.Store {
	return storewrap.Funcs{
		ReadFunc: func(context.Context, string) ([]byte, bool, error) {
			value := s.versions[min(s.position(), len(s.versions)-1)]
			return []byte(value), value != "", nil
		},
		WriteFunc: func(_ context.Context, _ string, value []byte, _ time.Duration) error {
			s.versions = append(s.versions, string(value))
			return nil
		},
	}
}

func TestBufferOverAReplicaThatCatchesUp(t *testing.T) {
	at := 0
	s := &replicated{versions: []string{"idle"}, position: func() int { return at }}
	store, earlier, r := withBuffer(s.store()), newRequest(t), newRequest(t)
	earlier.write(store, "another request's")
	r.write(store, "queued") // with no read before it
	r.expect(store, "queued")
	at = 1
	r.expect(store, "queued")
	at = 0
	r.write(store, "idle") // the replica has that value, and has not caught up
	at = 2
	r.expect(store, "idle")
	s.versions, at = append(s.versions, "another instance's"), 4
	r.expect(store, "another instance's")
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
