package goredis

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

// NewOutbox returns an outbox that keeps each reply in a key of its own, which
// starts with prefix + "outbox:". A reply that is not taken within ttl expires;
// zero means [storewrap.DefaultOutboxTTL].
func NewOutbox(client redis.UniversalClient, prefix string, ttl time.Duration) storewrap.Outbox {
	if ttl <= 0 {
		ttl = storewrap.DefaultOutboxTTL
	}
	return &outbox{client: client, prefix: prefix, ttl: max(ttl, time.Millisecond)}
}

type outbox struct {
	client redis.UniversalClient
	prefix string
	ttl    time.Duration
}

// go-redis sends a command again when its answer is lost. So each change to a
// reply (KEYS[1]) leaves a receipt (ARGV[1]) in a set (KEYS[2]), by which a
// second copy knows that it has run. ARGV[2] is the reply, and ARGV[3] the TTL.
var (
	putScript = redis.NewScript(`
if redis.call('SISMEMBER', KEYS[2], ARGV[1]) == 1 then return 1 end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('PEXPIRE', KEYS[2], ARGV[3])
return 1`)

	removeScript = redis.NewScript(`
if redis.call('SISMEMBER', KEYS[2], ARGV[1]) == 1 then return 1 end
if redis.call('GET', KEYS[1]) ~= ARGV[2] then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('PEXPIRE', KEYS[2], ARGV[3])
return 1`)
)

// key holds the session's length, since either id may contain the separator.
func (o *outbox) key(session, requestID string) (string, error) {
	if session == "" {
		return "", storewrap.ErrNoSession
	}
	return fmt.Sprintf("%soutbox:%d:%s:%s", o.prefix, len(session), session, requestID), nil
}

// change runs one of the scripts, and reports whether it took effect.
func (o *outbox) change(ctx context.Context, script *redis.Script, key string, reply []byte) (bool, error) {
	keys := []string{key, sibling(o.prefix+"receipts:", key)}
	return script.Run(own(ctx), o.client, keys, newToken(), reply, o.ttl.Milliseconds()).Bool()
}

func (o *outbox) Put(ctx context.Context, session, requestID string, reply []byte) error {
	key, err := o.key(session, requestID)
	if err != nil {
		return err
	}
	_, err = o.change(ctx, putScript, key, reply)
	return err
}

// Take removes the reply only once it has it, so a lost answer loses nothing.
func (o *outbox) Take(ctx context.Context, session, requestID string) ([]byte, bool, error) {
	key, err := o.key(session, requestID)
	if err != nil {
		return nil, false, err
	}
	for {
		reply, found, err := bytesOf(o.client.Get(own(ctx), key).Result())
		if !found {
			return nil, false, err
		}
		removed, err := o.change(ctx, removeScript, key, reply)
		if err != nil {
			return nil, false, err
		}
		if removed {
			return reply, true, nil
		}
		// Another caller took or replaced the reply in between.
	}
}
