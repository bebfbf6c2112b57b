package storewrap

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"
)

// DefaultOutboxTTL is how long an outbox keeps a reply when given no other limit.
const DefaultOutboxTTL = time.Minute

// ErrNoSession is an outbox's answer to an empty session id. Request ids are
// unique only within one client, so clients would get each other's replies.
var ErrNoSession = errors.New("storewrap: the outbox needs a session id, or another id that belongs to one client")

// Outbox keeps replies outside the session's value, each under its own
// request, so that parallel requests cannot take or erase each other's.
// Both methods fail with [ErrNoSession] if session is empty.
type Outbox interface {
	// Put stores the reply to a request, in place of any earlier one.
	Put(ctx context.Context, session, requestID string, reply []byte) error
	// Take removes and returns the reply. Of several callers, one gets it.
	Take(ctx context.Context, session, requestID string) (reply []byte, found bool, err error)
}

// NewOutbox returns an Outbox in this process's memory. A reply that is not
// taken within ttl is freed; zero means [DefaultOutboxTTL].
func NewOutbox(ttl time.Duration) Outbox {
	if ttl <= 0 {
		ttl = DefaultOutboxTTL
	}
	return &memoryOutbox{ttl: ttl, letters: map[address]*letter{}}
}

type address struct{ session, requestID string }

type letter struct {
	reply  []byte
	expiry *time.Timer
}

type memoryOutbox struct {
	ttl     time.Duration
	mu      sync.Mutex
	letters map[address]*letter
}

func (o *memoryOutbox) Put(_ context.Context, session, requestID string, reply []byte) error {
	if session == "" {
		return ErrNoSession
	}
	to, l := address{session, requestID}, &letter{reply: bytes.Clone(reply)}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.remove(to)
	o.letters[to] = l
	l.expiry = time.AfterFunc(o.ttl, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.letters[to] == l {
			delete(o.letters, to)
		}
	})
	return nil
}

func (o *memoryOutbox) Take(_ context.Context, session, requestID string) ([]byte, bool, error) {
	if session == "" {
		return nil, false, ErrNoSession
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	reply, found := o.remove(address{session, requestID})
	return reply, found, nil
}

func (o *memoryOutbox) remove(to address) ([]byte, bool) {
	l := o.letters[to]
	if l == nil {
		return nil, false
	}
	delete(o.letters, to)
	l.expiry.Stop()
	return l.reply, true
}
