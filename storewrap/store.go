// Package storewrap records the calls that a server makes to its session
// store, and holds the cures for what the records show: a read-your-writes
// buffer, a locked load-modify-save and an outbox.
//
// Its subpackages fit the recording to go-redis, scs, gorilla/sessions and the
// two Go MCP SDKs.
package storewrap

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Store is a key-value session store. A ttl of zero means no expiry.
type Store interface {
	Read(ctx context.Context, key string) (value []byte, found bool, err error)
	Write(ctx context.Context, key string, value []byte, ttl time.Duration) error
	Delete(ctx context.Context, key string) error
}

// Exister is a store that can look for a key without reading its value.
type Exister interface {
	Exists(ctx context.Context, key string) (bool, error)
}

// Funcs makes a Store of functions, to fit a store whose methods have other
// signatures. A call with no function fails with [errors.ErrUnsupported].
type Funcs struct {
	ReadFunc   func(ctx context.Context, key string) (value []byte, found bool, err error)
	WriteFunc  func(ctx context.Context, key string, value []byte, ttl time.Duration) error
	DeleteFunc func(ctx context.Context, key string) error
}

// Read calls ReadFunc.
func (f Funcs) Read(ctx context.Context, key string) ([]byte, bool, error) {
	if f.ReadFunc == nil {
		return nil, false, errors.ErrUnsupported
	}
	return f.ReadFunc(ctx, key)
}

// Write calls WriteFunc.
func (f Funcs) Write(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if f.WriteFunc == nil {
		return errors.ErrUnsupported
	}
	return f.WriteFunc(ctx, key, value, ttl)
}

// Delete calls DeleteFunc.
func (f Funcs) Delete(ctx context.Context, key string) error {
	if f.DeleteFunc == nil {
		return errors.ErrUnsupported
	}
	return f.DeleteFunc(ctx, key)
}

// Wrap returns a store that records each call in the request's recorder and as
// a span. With no option it only observes: values and errors pass unchanged,
// and store gets no extra call. The result is an [Exister] if store is.
func Wrap(store Store, opts ...Option) Store {
	config := configure(opts)
	w := &wrapped{store: store, observer: newObserver(config), window: config.BufferWindow, shadow: config.ShadowReads}
	if exister, ok := store.(Exister); ok {
		return &wrappedExister{w, exister}
	}
	return w
}

type wrapped struct {
	store      Store
	observer   *Observer
	window     time.Duration // of the buffer; there is none unless it is positive
	shadow     bool
	stalledAt  atomic.Pointer[time.Time] // when a wait last ran out; nil once the store has shown a write
	hasPrimary atomic.Bool               // the store has granted a read from its primary
}

func (w *wrapped) Read(ctx context.Context, key string) ([]byte, bool, error) {
	call := w.observer.Begin(ctx, diag.Read, key)
	buffer := w.bufferOf(&call)
	if buffer != nil {
		return w.readThrough(buffer, &call)
	}
	value, found, err := w.store.Read(ctx, key)
	call.EndRead(value, found, err)
	return value, found, err
}

func (w *wrapped) Write(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	call := w.observer.Begin(ctx, diag.Write, key)
	call.SetValue(value, ttl)
	return w.mutate(&call, value, func() error { return w.store.Write(ctx, key, value, ttl) })
}

func (w *wrapped) Delete(ctx context.Context, key string) error {
	call := w.observer.Begin(ctx, diag.Delete, key)
	return w.mutate(&call, nil, func() error { return w.store.Delete(ctx, key) })
}

func (w *wrapped) mutate(call *Call, value []byte, do func() error) error {
	buffer := w.bufferOf(call)
	if buffer != nil {
		return w.writeThrough(buffer, call, value, do)
	}
	err := do()
	call.End(err)
	return err
}

type wrappedExister struct {
	*wrapped
	exister Exister
}

func (w *wrappedExister) Exists(ctx context.Context, key string) (bool, error) {
	call := w.observer.Begin(ctx, diag.Exists, key)
	found, err := w.exister.Exists(ctx, key)
	buffer := w.bufferOf(&call)
	if buffer != nil && err == nil {
		found = w.existsThrough(buffer, &call, found)
	}
	call.EndLookup(found, err)
	return found, err
}
