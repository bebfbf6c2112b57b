package mcpgo

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// EventStore is mcp-go's server.EventStore. It is declared here too, so that
// this package builds with releases before 0.57, which lack it.
type EventStore interface {
	StoreEvent(ctx context.Context, sessionID, streamID string, message json.RawMessage) (eventID string, err error)
	ReplayEventsAfter(ctx context.Context, sessionID, lastEventID string, send func(eventID string, message json.RawMessage) error) (streamID string, err error)
	PurgeSession(ctx context.Context, sessionID string) error
}

// unknownEventID is the text of server.ErrUnknownEventID, which those releases also lack.
const unknownEventID = "unknown event ID"

// WrapEventStore records appends, replays and purges. They are marked as
// appends, which replace no value.
func WrapEventStore(store EventStore, opts ...storewrap.Option) EventStore {
	return &eventStore{store, storewrap.NewObserver(opts...)}
}

type eventStore struct {
	inner    EventStore
	observer *storewrap.Observer
}

func (e *eventStore) begin(ctx context.Context, kind diag.OpKind, sessionID, stream string) storewrap.Call {
	call := e.observer.Begin(ctx, kind, "events:"+sessionID+stream)
	call.SetSession(sessionID)
	call.Mark(diag.Append)
	return call
}

func (e *eventStore) StoreEvent(ctx context.Context, sessionID, streamID string, message json.RawMessage) (string, error) {
	call := e.begin(ctx, diag.Write, sessionID, ":"+streamID)
	call.SetValue(message, 0)
	eventID, err := e.inner.StoreEvent(ctx, sessionID, streamID, message)
	call.End(err)
	return eventID, err
}

func (e *eventStore) ReplayEventsAfter(ctx context.Context, sessionID, lastEventID string,
	send func(eventID string, message json.RawMessage) error,
) (string, error) {
	call := e.begin(ctx, diag.Read, sessionID, "")
	var sendErr error
	streamID, err := e.inner.ReplayEventsAfter(ctx, sessionID, lastEventID, func(eventID string, message json.RawMessage) error {
		sendErr = send(eventID, message)
		return sendErr
	})
	switch {
	case err != nil && strings.Contains(err.Error(), unknownEventID):
		call.EndLookup(false, nil)
	case sendErr != nil: // the client's failure, not the store's
		call.End(nil)
	default:
		call.End(err)
	}
	return streamID, err
}

func (e *eventStore) PurgeSession(ctx context.Context, sessionID string) error {
	call := e.begin(ctx, diag.Delete, sessionID, "")
	err := e.inner.PurgeSession(ctx, sessionID)
	call.End(err)
	return err
}
