package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

const checkedOps = 1_000_000

// checksGroup measures every check of the analyzer on histories in memory.
// They are legal, since Porcupine stops at the first illegal key.
func checksGroup(rounds int) ([]row, error) {
	many, hot := registerHistory(10_000, 1), registerHistory(1, 48)
	analyze := func(h *diag.History) func() error {
		return func() error {
			r := analyzer.Analyze(h)
			if r.Count(analyzer.StaleRead) > 0 || r.Summary.StoreOps != h.Ops.Len() {
				return fmt.Errorf("%d stale reads in %d calls", r.Count(analyzer.StaleRead), r.Summary.StoreOps)
			}
			return nil
		}
	}
	operations := make([]porcupine.Operation, many.Ops.Len())
	for i, op := range many.Ops.All() {
		operations[i] = porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(op.End)}
	}
	cost, err := measure(rounds, variant{"many", analyze(many)}, variant{"hot", analyze(hot)}, variant{"porcupine", func() error {
		if !porcupine.CheckOperations(registerModel, operations) {
			return errors.New("the history is illegal")
		}
		return nil
	}})
	ms := func(name string) float64 { return cost[name].Seconds() * 1e3 }
	return []row{
		{"All checks, 1 million calls on 10,000 keys", "Porcupine", "ms", ms("many"), ms("porcupine"), 10},
		{"The same on one key, 48 at once", "mcpdiag on 10,000 keys", "ms", ms("hot"), ms("many"), 0.33},
	}, err
}

var registerModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[diag.ID][]porcupine.Operation{}
		for _, o := range history {
			key := o.Input.(*diag.Op).Key
			byKey[key] = append(byKey[key], o)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return diag.ID(1) },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(*diag.Op)
		return op.Kind == diag.Write || op.Value == state, op.Value
	},
	Hash: func(state any) uint64 { return uint64(state.(diag.ID)) },
}

// registerHistory has clients that each loop over a request of read, write and
// read. At each tick one client's call ends and its next begins. Spans are
// listed as they end, as an exporter sends them.
func registerHistory(keys, clientsPerKey int) *diag.History {
	type client struct {
		request diag.Request
		op      diag.Op
		calls   int
	}
	var (
		h       diag.History
		rng     = rand.New(rand.NewPCG(1, 2))
		now     = diag.Time(1e18)
		seq     uint64
		values  = slices.Repeat([]diag.ID{1}, keys)
		clients = make([]client, keys*clientsPerKey)
	)
	random := func(id []byte) { binary.LittleEndian.PutUint64(id, rng.Uint64()) }
	// Sessions come and go, so that about 64 clients are busy at a time.
	for h.Ops.Len() < checkedOps {
		i := (h.Ops.Len()*len(clients)/checkedOps + rng.IntN(64)) % len(clients)
		c, key := &clients[i], i%keys
		now += 1000
		if c.calls%3 == 0 {
			seq++
			c.request = diag.Request{Method: "tools/call", ID: "1", Start: max(c.op.End, now-1e6) + 1, Session: diag.ID(key + 1), Seq: seq, Instance: 1, Status: 200, Outcome: diag.OK}
			random(c.request.Trace[:])
			random(c.request.Span[:])
		}
		seq++
		c.op = diag.Op{
			Kind: diag.Read, Start: max(c.op.End, c.request.Start) + 1, End: now, Key: c.request.Session, Size: 142,
			Trace: c.request.Trace, Parent: c.request.Span, Instance: 1, Seq: seq,
		}
		random(c.op.Span[:])
		if c.calls++; c.calls%3 == 2 {
			c.op.Kind, values[key] = diag.Write, diag.ID(rng.Uint64())
		}
		c.op.Value = values[key]
		if h.Ops.Append(c.op); c.calls%3 == 0 {
			c.request.End = now
			h.Requests.Append(c.request)
		}
	}
	for _, c := range clients {
		c.request.End = now
		if c.calls%3 != 0 {
			h.Requests.Append(c.request)
		}
	}
	return &h
}
