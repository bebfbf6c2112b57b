// Package fence links the load of a storewrap.Update to its save. It travels
// in the context, so it reaches a store through any wrappers. A store that
// takes it up can refuse a save that arrives after a later update has loaded.
package fence

import (
	"context"
	"sync"
)

// Fence is the state of one update. The zero value is ready.
type Fence struct {
	mu       sync.Mutex
	tokens   map[Target]string
	enforced bool
}

// Target is a key in one store. Store must be comparable.
type Target struct {
	Store any
	Key   string
}

type (
	loadKey struct{}
	saveKey struct{}
)

// Loading returns the context of the update's load.
func (f *Fence) Loading(ctx context.Context) context.Context {
	return context.WithValue(ctx, loadKey{}, f)
}

// Saving returns the context of the update's save.
func (f *Fence) Saving(ctx context.Context) context.Context {
	return context.WithValue(ctx, saveKey{}, f)
}

// OfLoad returns the fence if ctx belongs to an update's load, and else nil.
func OfLoad(ctx context.Context) *Fence {
	f, _ := ctx.Value(loadKey{}).(*Fence)
	return f
}

// Claim notes the token under which the store loads target. It reports false,
// and keeps the first token, if the update has loaded target before.
func (f *Fence) Claim(target Target, token string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, claimed := f.tokens[target]; claimed {
		return false
	}
	if f.tokens == nil {
		f.tokens = map[Target]string{}
	}
	f.tokens[target] = token
	return true
}

// Enforce returns the token of target, if ctx belongs to the save of an update
// that claimed it. The caller must then make its write depend on that token.
func Enforce(ctx context.Context, target Target) (token string, claimed bool) {
	f, saving := ctx.Value(saveKey{}).(*Fence)
	if !saving {
		return "", false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	token, claimed = f.tokens[target]
	f.enforced = f.enforced || claimed
	return token, claimed
}

// Enforced reports whether the store fenced the save.
func (f *Fence) Enforced() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.enforced
}
