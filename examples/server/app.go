package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/mcpdiag/mcpdiag/storewrap"
)

// app stands for your server. It keeps each client's initialize parameters as
// its session, and has no tools.
type app struct{ sessions storewrap.Store }

type object = map[string]any

func (a app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		ID, Params json.RawMessage
		Method     string
	}
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&call) != nil {
		http.Error(w, "malformed JSON-RPC", http.StatusBadRequest)
		return
	}
	var err error
	found := true
	if call.Method == "initialize" {
		id := uuid.NewString()
		w.Header().Set("Mcp-Session-Id", id)
		err = a.sessions.Write(r.Context(), id, call.Params, 0)
	} else {
		_, found, err = a.sessions.Read(r.Context(), r.Header.Get("Mcp-Session-Id"))
	}
	switch {
	case err != nil:
		http.Error(w, "the session store failed", http.StatusServiceUnavailable)
	case !found:
		http.Error(w, "session not found", http.StatusNotFound)
	case call.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		reply := object{"jsonrpc": "2.0", "id": call.ID}
		if result, known := results[call.Method]; known {
			reply["result"] = result
		} else {
			reply["error"] = object{"code": -32601, "message": "Method not found"}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // the client may have gone
	}
}

var results = map[string]object{
	"initialize": {"protocolVersion": "2025-06-18", "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "example", "version": "1"}},
	"tools/list": {"tools": []object{}},
	"ping":       {},
}

// memoryStore stands for your session store. It has no expiry.
type memoryStore struct{ values sync.Map }

func (s *memoryStore) Read(_ context.Context, key string) ([]byte, bool, error) {
	stored, _ := s.values.Load(key)
	value, found := stored.([]byte)
	return bytes.Clone(value), found, nil
}

func (s *memoryStore) Write(_ context.Context, key string, value []byte, _ time.Duration) error {
	s.values.Store(key, bytes.Clone(value))
	return nil
}

func (s *memoryStore) Delete(_ context.Context, key string) error {
	s.values.Delete(key)
	return nil
}
