package scswrap_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/alexedwards/scs/v2/memstore"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/scswrap"
)

func request() (context.Context, *capture.Recorder) {
	recorder := capture.NewRecorder(nil, false)
	return capture.NewContext(context.Background(), recorder), recorder
}

func TestManagerLoadsSavesAndDestroys(t *testing.T) {
	manager := scs.New()
	manager.Store = scswrap.Wrap(memstore.NewWithCleanupInterval(0))
	ctx, recorder := request()
	var cookies []*http.Cookie
	serve := func(do func(context.Context)) {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil), httptest.NewRecorder()
		for _, cookie := range cookies {
			r.AddCookie(cookie)
		}
		manager.LoadAndSave(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { do(r.Context()) })).ServeHTTP(w, r)
		cookies = w.Result().Cookies()
	}
	serve(func(ctx context.Context) { manager.Put(ctx, "user", "ada") })
	serve(func(ctx context.Context) {
		if user, err := manager.GetString(ctx, "user"), manager.Destroy(ctx); user != "ada" || err != nil {
			t.Errorf("user %q, %v", user, err)
		}
	})
	l := recorder.Line(nil)
	if len(l) != 3 || l[0].Kind != diag.Write || l[1].Kind != diag.Read || l[2].Kind != diag.Delete ||
		l[0].Value != l[1].Value || l[0].Key != l[2].Key || l[0].TTL.Duration().Round(time.Hour) != manager.Lifetime {
		t.Errorf("recorded %v", l)
	}
}

// lagging has only one of the context methods, and never shows a commit.
type lagging struct {
	scs.Store
	expiry time.Time
}

func (l *lagging) CommitCtx(_ context.Context, _ string, _ []byte, expiry time.Time) error {
	l.expiry = expiry
	return nil
}

func TestStaleReadAndBuffer(t *testing.T) {
	expiry := time.Now().Add(time.Hour)
	for want, opts := range map[string][]storewrap.Option{
		"read(k1)=3B write(k1)=5B read(k1)=3B[stale]": nil,
		"read(k1)=3B write(k1)=5B read(k1)=5B[buf]":   {storewrap.WithBufferWindow(time.Hour)},
	} {
		inner := &lagging{Store: memstore.NewWithCleanupInterval(0)}
		_ = inner.Commit("token", []byte("old"), expiry)
		store := scswrap.Wrap(inner, opts...)
		ctx, recorder := request()
		_, _, _ = store.FindCtx(ctx, "token")
		_ = store.CommitCtx(ctx, "token", []byte("newer"), expiry)
		_, _, _ = store.FindCtx(ctx, "token")
		if got := recorder.Line(nil).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if !inner.expiry.Equal(expiry) {
			t.Errorf("the store got the expiry %v, want %v", inner.expiry, expiry)
		}
	}
}

type allCtx struct{}

func (allCtx) AllCtx(context.Context) (map[string][]byte, error) { return nil, nil }

func TestIterationIsKeptExactly(t *testing.T) {
	memory := memstore.NewWithCleanupInterval(0)
	abilities := func(store scs.Store) [2]bool {
		_, plain := store.(scs.IterableStore)
		_, withCtx := store.(scs.IterableCtxStore)
		return [2]bool{plain, withCtx}
	}
	for _, inner := range []scs.Store{memory, struct{ scs.Store }{memory}, struct {
		scs.Store
		allCtx
	}{Store: memory}, struct {
		*memstore.MemStore
		allCtx
	}{MemStore: memory}} {
		if got, want := abilities(scswrap.Wrap(inner)), abilities(inner); got != want {
			t.Errorf("%T: All and AllCtx = %v, want %v", inner, got, want)
		}
	}
}
