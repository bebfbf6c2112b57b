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
// zero means [storewrap.DefaultOutboxTTL]. It needs Redis 6.2 or later.
func NewOutbox(client redis.UniversalClient, prefix string, ttl time.Duration) storewrap.Outbox {
	if ttl <= 0 {
		ttl = storewrap.DefaultOutboxTTL
	}
	return &outbox{store: NewStore(client), prefix: prefix, ttl: ttl}
}

type outbox struct {
	store  *Store
	prefix string
	ttl    time.Duration
}

// key holds the session's length, since either id may contain the separator.
func (o *outbox) key(session, requestID string) string {
	return fmt.Sprintf("%soutbox:%d:%s:%s", o.prefix, len(session), session, requestID)
}

func (o *outbox) Put(ctx context.Context, session, requestID string, reply []byte) error {
	return o.store.Write(ctx, o.key(session, requestID), reply, o.ttl)
}

func (o *outbox) Take(ctx context.Context, session, requestID string) ([]byte, bool, error) {
	return bytesOf(o.store.primary.GetDel(own(ctx), o.key(session, requestID)))
}
