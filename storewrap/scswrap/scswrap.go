// Package scswrap records the store of an alexedwards/scs session manager.
package scswrap

import (
	"context"
	"time"

	"github.com/alexedwards/scs/v2"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// Wrap returns a store that records its calls, with all the options of
// [storewrap.Wrap]. It can be iterated exactly when store can. Put
// httpmw.NewHandler outside the manager's LoadAndSave.
func Wrap(store scs.Store, opts ...storewrap.Option) scs.CtxStore {
	asSCS := func(c *capture.StoreConfig) { c.Canonical, c.Cookies = canonical, true }
	w := &wrapped{storewrap.Wrap(backend{store}, append([]storewrap.Option{asSCS}, opts...)...)}
	plain, hasPlain := store.(scs.IterableStore)
	withCtx, hasCtx := store.(scs.IterableCtxStore)
	switch {
	case hasPlain && hasCtx:
		return struct {
			*wrapped
			scs.IterableStore
			scs.IterableCtxStore
		}{w, plain, withCtx}
	case hasPlain:
		return struct {
			*wrapped
			scs.IterableStore
		}{w, plain}
	case hasCtx:
		return struct {
			*wrapped
			scs.IterableCtxStore
		}{w, withCtx}
	}
	return w
}

// expiryKey carries the exact expiry past storewrap, which knows only a TTL.
type expiryKey struct{}

type wrapped struct{ store storewrap.Store }

func (w *wrapped) FindCtx(ctx context.Context, token string) ([]byte, bool, error) {
	return w.store.Read(ctx, token)
}

func (w *wrapped) CommitCtx(ctx context.Context, token string, b []byte, expiry time.Time) error {
	return w.store.Write(context.WithValue(ctx, expiryKey{}, expiry), token, b, time.Until(expiry))
}

func (w *wrapped) DeleteCtx(ctx context.Context, token string) error {
	return w.store.Delete(ctx, token)
}

func (w *wrapped) Find(token string) ([]byte, bool, error) {
	return w.FindCtx(context.Background(), token)
}

func (w *wrapped) Commit(token string, b []byte, expiry time.Time) error {
	return w.CommitCtx(context.Background(), token, b, expiry)
}

func (w *wrapped) Delete(token string) error { return w.DeleteCtx(context.Background(), token) }

// backend is an scs store as a storewrap.Store. Like the manager, it prefers
// each method's context form on its own.
type backend struct{ store scs.Store }

func (b backend) Read(ctx context.Context, token string) ([]byte, bool, error) {
	if s, ok := b.store.(interface {
		FindCtx(context.Context, string) ([]byte, bool, error)
	}); ok {
		return s.FindCtx(ctx, token)
	}
	return b.store.Find(token)
}

func (b backend) Write(ctx context.Context, token string, value []byte, _ time.Duration) error {
	expiry := ctx.Value(expiryKey{}).(time.Time)
	if s, ok := b.store.(interface {
		CommitCtx(context.Context, string, []byte, time.Time) error
	}); ok {
		return s.CommitCtx(ctx, token, value, expiry)
	}
	return b.store.Commit(token, value, expiry)
}

func (b backend) Delete(ctx context.Context, token string) error {
	if s, ok := b.store.(interface {
		DeleteCtx(context.Context, string) error
	}); ok {
		return s.DeleteCtx(ctx, token)
	}
	return b.store.Delete(token)
}
