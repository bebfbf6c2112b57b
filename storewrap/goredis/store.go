package goredis

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/fence"
)

// Store is a storewrap.Store and Exister over Redis strings. It records
// nothing, even on a client that has the hook: pass it to storewrap.Wrap.
//
// Under storewrap.Update it loads from the primary and fences the save: Redis
// refuses a save that arrives after a later update has loaded the key. That
// works through any wrapper that passes the context on.
type Store struct {
	primary, reader redis.UniversalClient
	hasReplica      bool
	fences          atomic.Bool // it has served an Update
}

// StoreOption configures [NewStore].
type StoreOption func(*Store)

// ReadFrom sends reads to a replica, which may answer with an older value.
func ReadFrom(replica redis.UniversalClient) StoreOption {
	return func(s *Store) { s.reader, s.hasReplica = replica, true }
}

// NewStore returns a store that reads and writes through primary.
func NewStore(primary redis.UniversalClient, opts ...StoreOption) *Store {
	s := &Store{primary: primary, reader: primary}
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Read sends GET.
func (s *Store) Read(ctx context.Context, key string) ([]byte, bool, error) {
	update := fence.OfLoad(ctx)
	if update != nil {
		return s.loadFenced(ctx, update, key)
	}
	from := s.reader
	if s.hasReplica && fence.GrantPrimary(ctx) {
		from = s.primary
	}
	return bytesOf(from.Get(own(ctx), key).Result())
}

// Write sends SET. A negative ttl has run out already, so it deletes the key.
func (s *Store) Write(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if ttl > 0 {
		ttl = max(ttl, time.Millisecond)
	}
	token, claimed := fence.Enforce(ctx, fence.Target{Store: s, Key: key})
	switch {
	case claimed:
		return s.saveFenced(ctx, token, key, value, ttl)
	case ttl >= 0:
		return s.primary.Set(own(ctx), key, value, ttl).Err()
	case s.fences.Load():
		return s.primary.Del(own(ctx), fenceKeys(key)...).Err()
	}
	return s.primary.Del(own(ctx), key).Err()
}

// Delete sends DEL. A store that serves storewrap.Update deletes the key's fence
// too, so an update in progress fails and does not bring the key back.
func (s *Store) Delete(ctx context.Context, key string) error { return s.Write(ctx, key, nil, -1) }

// Exists sends EXISTS.
func (s *Store) Exists(ctx context.Context, key string) (bool, error) {
	n, err := s.reader.Exists(own(ctx), key).Result()
	return n > 0, err
}

func bytesOf(text string, err error) ([]byte, bool, error) {
	switch {
	case errors.Is(err, redis.Nil):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	}
	return []byte(text), true, nil
}
