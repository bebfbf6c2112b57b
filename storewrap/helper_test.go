package storewrap_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

const session = "0123456789abcdef"

var errRefused = errors.New("OOM while setting " + session)

// memory is a store with expiry. Its hook runs ahead of each call, and may fail it.
type memory struct {
	hook  func(op string) error
	mu    sync.Mutex
	items map[string]item
	calls []string
}

type item struct {
	value  []byte
	expiry time.Time
}

func newMemory() *memory { return &memory{items: map[string]item{}} }

func (m *memory) do(op string, apply func()) error {
	var err error
	if m.hook != nil {
		err = m.hook(op)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls = append(m.calls, op); err == nil {
		apply()
	}
	return err
}

func (m *memory) Read(_ context.Context, key string) (value []byte, found bool, err error) {
	err = m.do("read", func() {
		if it, ok := m.items[key]; ok && (it.expiry.IsZero() || time.Now().Before(it.expiry)) {
			value, found = bytes.Clone(it.value), true
		}
	})
	return value, found, err
}

func (m *memory) Write(_ context.Context, key string, value []byte, ttl time.Duration) error {
	return m.do("write", func() {
		it := item{value: bytes.Clone(value)}
		if ttl != 0 {
			it.expiry = time.Now().Add(ttl)
		}
		m.items[key] = it
	})
}

func (m *memory) Delete(_ context.Context, key string) error {
	return m.do("delete", func() { delete(m.items, key) })
}

func (m *memory) Exists(_ context.Context, key string) (found bool, err error) {
	err = m.do("exists", func() { _, found = m.items[key] })
	return found, err
}

// lagging writes to primary, and reads from a replica that stays at "old".
func lagging(primary *memory) storewrap.Store {
	return storewrap.Funcs{
		ReadFunc:  func(context.Context, string) ([]byte, bool, error) { return []byte("old"), true, nil },
		WriteFunc: primary.Write, DeleteFunc: primary.Delete,
	}
}

// request makes the calls of one request on the session's key.
type request struct {
	testing.TB
	*capture.Recorder
	ctx context.Context
}

func newRequest(t testing.TB) request {
	r := capture.NewRecorder(capture.NewSource(), false)
	r.SetSession(session)
	t.Cleanup(r.Close)
	return request{t, r, capture.NewContext(context.Background(), r)}
}

func (r request) write(store storewrap.Store, value string) {
	r.Helper()
	if err := store.Write(r.ctx, session, []byte(value), 0); err != nil {
		r.Error(err)
	}
}

func (r request) expect(store storewrap.Store, want string) {
	r.Helper()
	if got, _, err := store.Read(r.ctx, session); string(got) != want || err != nil {
		r.Errorf("read %q, %v; want %q", got, err, want)
	}
}

func (r request) expectHeader(want string) {
	r.Helper()
	if got := r.Line(nil).String(); got != want {
		r.Errorf("header\n got %s\nwant %s", got, want)
	}
}
