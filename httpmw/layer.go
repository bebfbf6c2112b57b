package httpmw

import (
	"context"
	"net/http"
)

// layer is a context through which each middleware finds the other around it.
type layer[T any] struct {
	context.Context
	state *T
}

type layerKey[T any] struct{}

func (l *layer[T]) Value(key any) any {
	if _, ok := key.(layerKey[T]); ok {
		return l.state
	}
	return l.Context.Value(key)
}

// around returns the state of the middleware that encloses ctx, or nil.
func around[T any](ctx context.Context) *T {
	state, _ := ctx.Value(layerKey[T]{}).(*T)
	return state
}

// handBack gives the outer request what the handler would have left on it: the
// server cleans up uploads there, and outer middleware reads the route.
func handBack(outer, inner *http.Request) {
	if outer.MultipartForm != inner.MultipartForm {
		outer.MultipartForm = inner.MultipartForm
	}
	if outer.Pattern != inner.Pattern {
		outer.Pattern = inner.Pattern
	}
}
