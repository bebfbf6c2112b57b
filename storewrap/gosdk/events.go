package gosdk

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// WrapEventStore records appends and replays, each on the request that its
// stream belongs to. They are marked as appends, which replace no value.
func WrapEventStore(store mcp.EventStore, opts ...storewrap.Option) mcp.EventStore {
	return &eventStore{EventStore: store, observer: storewrap.NewObserver(opts...)}
}

type eventStore struct {
	mcp.EventStore
	observer *storewrap.Observer
	// openers maps a stream to the context of the request that opened it, until
	// that ends. The SDK appends a response under the context of initialize.
	openers sync.Map
}

type stream struct{ session, id string }

// standalone reports whether this is the session's GET stream, which no request owns.
func (s stream) standalone() bool { return s.id == "" }

func (e *eventStore) begin(ctx context.Context, kind diag.OpKind, s stream) storewrap.Call {
	if s == (stream{}) {
		s.id = random.Text() // so that the streams of clients with no session do not share a key
	}
	call := e.observer.Begin(ctx, kind, "events:"+s.session+":"+s.id)
	call.SetSession(s.session)
	call.Mark(diag.Append)
	return call
}

func (e *eventStore) Open(ctx context.Context, sessionID, streamID string) error {
	s := stream{sessionID, streamID}
	call := e.begin(ctx, diag.Write, s)
	if err := e.EventStore.Open(ctx, sessionID, streamID); err != nil {
		call.End(err)
		return err
	}
	if !s.standalone() && ctx.Done() != nil {
		e.openers.Store(s, ctx)
		context.AfterFunc(ctx, func() { e.openers.Delete(s) })
	}
	return nil
}

func (e *eventStore) Append(ctx context.Context, sessionID, streamID string, data []byte) error {
	s, owner := stream{sessionID, streamID}, ctx
	if !s.standalone() {
		owner = within(ctx, &e.openers, s)
	}
	call := e.begin(owner, diag.Write, s)
	call.SetValue(data, 0)
	err := e.EventStore.Append(ctx, sessionID, streamID, data)
	call.End(err)
	return err
}

func (e *eventStore) After(ctx context.Context, sessionID, streamID string, index int) iter.Seq2[[]byte, error] {
	events := e.EventStore.After(ctx, sessionID, streamID, index)
	return func(yield func([]byte, error) bool) {
		call := e.begin(ctx, diag.Read, stream{sessionID, streamID})
		var failure error
		for data, err := range events {
			failure = err
			if !yield(data, err) {
				break
			}
		}
		if errors.Is(failure, mcp.ErrEventsPurged) {
			call.EndLookup(false, nil)
		} else {
			call.End(failure)
		}
	}
}
