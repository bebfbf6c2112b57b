package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

type store interface {
	Load(ctx context.Context, id string) (*Cart, error)
	Save(ctx context.Context, id string, cart *Cart) error
	Delete(ctx context.Context, id string) error
}

// app stands for your server. Each session has a cart, and the tool "add" puts an item in it.
type app struct{ carts store }

type object = map[string]any

func (a app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		ID     json.RawMessage
		Method string
		Params struct{ Arguments struct{ Item string } }
	}
	if r.Method == http.MethodPost && json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&call) != nil {
		http.Error(w, "malformed JSON-RPC", http.StatusBadRequest)
		return
	}
	var err error
	ctx, id := r.Context(), r.Header.Get("Mcp-Session-Id")
	switch {
	case r.Method == http.MethodDelete:
		err = a.carts.Delete(ctx, id)
	case call.Method == "initialize":
		id = uuid.NewString()
		w.Header().Set("Mcp-Session-Id", id)
		err = a.carts.Save(ctx, id, &Cart{Items: map[string]int{}})
	case call.Method == "tools/call":
		err = a.add(ctx, id, call.Params.Arguments.Item)
	default:
		_, err = a.carts.Load(ctx, id)
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		http.Error(w, "session not found", http.StatusNotFound)
	case err != nil:
		http.Error(w, "the session store failed", http.StatusServiceUnavailable)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	case call.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		reply := object{"jsonrpc": "2.0", "id": call.ID, "result": results[call.Method]}
		if results[call.Method] == nil {
			reply = object{"jsonrpc": "2.0", "id": call.ID, "error": object{"code": -32601, "message": "Method not found"}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // the client may have gone
	}
}

// add loads the cart, changes it and saves it. It starts again if the store refuses the save.
func (a app) add(ctx context.Context, id, item string) error {
	for {
		cart, err := a.carts.Load(ctx, id)
		if err != nil {
			return err
		}
		cart.Items[item]++
		if err := a.carts.Save(ctx, id, cart); !errors.Is(err, errOutdated) {
			return err
		}
	}
}

var results = map[string]object{
	"initialize": {"protocolVersion": "2025-06-18", "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "carts", "version": "1"}},
	"tools/list": {"tools": []object{{"name": "add", "inputSchema": object{"type": "object", "properties": object{"item": object{"type": "string"}}}}}},
	"tools/call": {"content": []object{}},
	"ping":       {},
}
