package capture

import "context"

// muted is the recorder of calls that leave no record.
var muted = new(Recorder)

// Mute returns a context for the calls that mcpdiag makes for itself. No
// wrapper or hook records them.
func Mute(ctx context.Context) context.Context { return NewContext(ctx, muted) }

type contextKey struct{}

// NewContext returns a context that carries r.
func NewContext(ctx context.Context, r *Recorder) context.Context {
	return &Context{ctx, r}
}

// Context carries a recorder. A handler that has one at hand needs no [NewContext].
type Context struct {
	context.Context
	Recorder *Recorder
}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if _, ok := key.(contextKey); ok {
		return c.Recorder
	}
	return c.Context.Value(key)
}

// FromContext returns the context's recorder, or nil.
func FromContext(ctx context.Context) *Recorder {
	r, _ := ctx.Value(contextKey{}).(*Recorder)
	return r
}
