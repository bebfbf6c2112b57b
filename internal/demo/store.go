package demo

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	largeValue = 16 << 10
	// badShare is how often a large value meets a busy link or a full store.
	badShare = 0.3
	busyLag  = 250 * time.Millisecond
)

var errOutOfMemory = errors.New("OOM command not allowed when used memory > 'maxmemory'")

// memoryStore is a primary and a replica in one process. Reads go to the replica.
type memoryStore struct {
	lags    bool          // the link to the replica is sometimes busy
	full    bool          // the primary is sometimes out of memory
	latency time.Duration // of each call

	mu     sync.Mutex
	values map[string]replicated
}

// replicated is a key on the replica: the value that it has, and one on its
// way. A newer write overtakes that.
type replicated struct {
	present, coming []byte
	arrives         time.Time
	expires         time.Time
}

func (r replicated) at(now time.Time) []byte {
	switch {
	case now.After(r.expires):
		return nil
	case now.Before(r.arrives):
		return r.present
	}
	return r.coming
}

func (s *memoryStore) Read(_ context.Context, key string) ([]byte, bool, error) {
	time.Sleep(s.latency)
	s.mu.Lock()
	defer s.mu.Unlock()
	value := s.values[key].at(time.Now())
	return bytes.Clone(value), value != nil, nil
}

func (s *memoryStore) Write(_ context.Context, key string, value []byte, ttl time.Duration) error {
	time.Sleep(s.latency)
	unlucky := len(value) > largeValue && rand.Float64() < badShare
	if unlucky && s.full {
		return errOutOfMemory
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	next := replicated{present: s.values[key].at(now), coming: bytes.Clone(value), expires: now.Add(ttl)}
	if unlucky && s.lags {
		next.arrives = now.Add(busyLag)
	}
	if s.values == nil {
		s.values = map[string]replicated{}
	}
	s.values[key] = next
	return nil
}

func (s *memoryStore) Delete(_ context.Context, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.values, key)
	return nil
}
