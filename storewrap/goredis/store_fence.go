package goredis

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/fence"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

const fencePrefix = "mcpdiag:fence:"

// The fence of a key (KEYS[1]) is a hash (KEYS[2]). Its field "loader" is the
// token of the update that loaded last, and only that update may save. A fence
// that is gone refuses every save. It lasts an hour from a load, which outlasts
// any sensible lease, and a minute from a save, which outlasts go-redis's retries.
var (
	// ARGV: the update's token.
	loadScript = redis.NewScript(`
redis.call('HSET', KEYS[2], 'loader', ARGV[1])
redis.call('EXPIRE', KEYS[2], 3600)
return redis.call('GET', KEYS[1])`)

	// ARGV: the update's token, the write's receipt, the value, the TTL in milliseconds.
	// The field "receipts" names the last 16 writes, so one that go-redis sends
	// again is neither repeated nor reported as refused.
	saveScript = redis.NewScript(`
local fence = redis.call('HMGET', KEYS[2], 'loader', 'receipts')
local receipts, ttl = fence[2] or '', tonumber(ARGV[4])
if receipts:find(ARGV[2], 1, true) then return 1 end
if fence[1] ~= ARGV[1] then return 0 end
if ttl > 0 then
	redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4])
elseif ttl == 0 then
	redis.call('SET', KEYS[1], ARGV[3])
else
	redis.call('DEL', KEYS[1])
end
redis.call('HSET', KEYS[2], 'receipts', (ARGV[2] .. receipts):sub(1, 16 * #ARGV[2]))
redis.call('EXPIRE', KEYS[2], 60)
return 1`)
)

// newToken returns a name for one operation. It has to be unique, not secret.
func newToken() string { return fmt.Sprintf("%016x", rand.Uint64()) }

func fenceKeys(key string) []string { return []string{key, sibling(fencePrefix, key)} }

// loadFenced reads key, and shuts out the save of every update that loaded it before.
func (s *Store) loadFenced(ctx context.Context, update *fence.Fence, key string) ([]byte, bool, error) {
	s.fences.Store(true)
	token := newToken()
	if !update.Claim(fence.Target{Store: s, Key: key}, token) {
		return bytesOf(s.primary.Get(own(ctx), key).Result())
	}
	return bytesOf(loadScript.Run(own(ctx), s.primary, fenceKeys(key), token).Text())
}

// saveFenced writes key, unless another update has loaded it since token did.
func (s *Store) saveFenced(ctx context.Context, token, key string, value []byte, ttl time.Duration) error {
	millis := ttl.Milliseconds()
	if ttl < 0 {
		millis = -1
	}
	saved, err := saveScript.Run(own(ctx), s.primary, fenceKeys(key), token, newToken(), value, millis).Bool()
	if err == nil && !saved {
		return storewrap.ErrLockLost
	}
	return err
}
