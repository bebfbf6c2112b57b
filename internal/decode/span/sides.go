package span

import (
	"bytes"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// JoinSides mends the spans of SDKs in which the client and the server each
// have an id of their own for one session, as in C#. Where a span's child
// records the same call under another session id, the parent is the client's
// view, and its session takes the id that the server uses.
func JoinSides(h *diag.History) {
	serverID := map[diag.ID]diag.ID{} // by the client's id; zero if there are several
	eachPair(h, func(client, server *diag.Request) {
		client.Flags = client.Flags&^diag.HandlerOnly | diag.ClientView
		known, seen := serverID[client.Session]
		switch {
		case !seen && len(serverID) < maxJoinedSessions:
			serverID[client.Session] = server.Session
		case seen && known != server.Session:
			serverID[client.Session] = 0 // a gateway in front of several servers
		}
	})
	if len(serverID) == 0 {
		return
	}
	for _, r := range h.Requests.All() {
		id := serverID[r.Session]
		if id != 0 && r.Is(diag.Foreign) {
			r.Session, r.Flags = id, r.Flags&^diag.HandlerOnly|diag.ClientView
		}
	}
}

// maxJoinedSessions bounds the memory of JoinSides.
const maxJoinedSessions = 1 << 20

// eachPair visits the requests of other instrumentation whose child is the same call in another session.
func eachPair(h *diag.History, visit func(parent, child *diag.Request)) {
	var parents []*diag.Request
	for _, r := range h.Requests.All() {
		if r.Is(diag.Foreign) && r.Session != 0 && r.Method != "" {
			parents = append(parents, r)
		}
	}
	if len(parents) == 0 {
		return
	}
	slices.SortFunc(parents, func(a, b *diag.Request) int { return bytes.Compare(a.Span[:], b.Span[:]) })
	for _, child := range h.Requests.All() {
		if !child.Parent.IsValid() || child.Session == 0 || child.Is(diag.ClientView) {
			continue
		}
		first, _ := slices.BinarySearchFunc(parents, child, func(p, child *diag.Request) int { return bytes.Compare(p.Span[:], child.Parent[:]) })
		if first == len(parents) {
			continue
		}
		p := parents[first]
		if p.Span == child.Parent && p.Trace == child.Trace && p.Method == child.Method && p.ID == child.ID && p.Session != child.Session {
			visit(p, child)
		}
	}
}
