// Package simulate makes histories for tests. It runs a pool of servers with
// known faults, and exports its spans as a lossy pipeline would.
package simulate

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Epoch is when every world begins.
const Epoch = diag.Time(1_800_000_000 * time.Second)

// Workload is what a simulated server does with its session.
type Workload string

// The workloads.
const (
	Replies Workload = "replies" // it queues each reply in the session, as the PHP SDK does
	Cart    Workload = "cart"    // it adds an item, or reads the cart
	Toggle  Workload = "toggle"  // it flips between two values, or reads them
)

// World is a simulated pool of servers with its stores and clients.
type World struct {
	Workload                            Workload
	Instances, Sessions, Clients, Calls int // Clients and Calls are for each session
	// Spared is the number of further sessions, which have one client each and which no fault touches.
	Spared        int
	FirstInstance int

	// Faults.
	Lag, Refuse, Unlocked, Evict, Private, Restart bool
	TTL                                            time.Duration // that nothing renews

	// Things that a healthy system does.
	SecondStore, Cancels, Deletes, MadeUpIDs, Worker bool

	rng      *rand.Rand
	now      diag.Time
	stores   map[slot][]version
	spared   map[diag.ID]diag.Instance // to the instance that each keeps to, where instances share no store
	held     map[diag.ID]bool
	seq      map[diag.Instance]uint64
	Requests []diag.Request
	Ops      []diag.Op
	opened   int // sessions
	Suffered int // requests that failed through a fault
}

// slot is a key in one store.
type slot struct {
	owner diag.Instance // zero for a shared store
	store diag.Store
	key   diag.ID
}

type version struct {
	value            string // empty for an absent key
	visible, expires diag.Time
}

const (
	replicaLag = 4 * time.Millisecond
	// upheaval is when keys are evicted and instances restart.
	upheaval = Epoch + diag.Time(40*time.Millisecond)
)

// client is a coroutine that yields the time at which it goes on.
type client struct {
	w       *World
	yield   func(diag.Time) bool
	session diag.ID
	r       diag.Request
}

func (c *client) wait(limit time.Duration) {
	c.yield(c.w.now + 1 + diag.Time(c.w.rng.Int64N(int64(limit))))
}

func (w *World) number(instance diag.Instance) (seq uint64, span [8]byte) {
	w.seq[instance]++
	binary.BigEndian.PutUint64(span[:], w.rng.Uint64())
	return w.seq[instance], span
}

func (w *World) spares(session diag.ID) bool {
	_, spared := w.spared[session]
	return spared
}

func (w *World) read(at slot) (value string) {
	for _, v := range w.stores[at] {
		if v.visible <= w.now {
			value = v.value
		}
		if v.visible <= w.now && v.expires != 0 && v.expires < w.now {
			value = ""
		}
	}
	if w.Evict && !w.spares(at.key) && w.now > upheaval {
		return ""
	}
	return value
}

func (w *World) write(at slot, value string, ttl time.Duration) {
	v, earlier := version{value: value, visible: w.now}, w.stores[at]
	if len(earlier) > 0 {
		v.visible, v.expires = max(w.now, earlier[len(earlier)-1].visible), earlier[0].expires
		if w.Lag && !w.spares(at.key) && w.rng.IntN(4) == 0 {
			v.visible = v.visible.Add(replicaLag)
		}
	} else if ttl > 0 && !w.spares(at.key) {
		v.expires = w.now.Add(ttl)
	}
	w.stores[at] = append(earlier, v)
}

// call makes a store call, which takes effect somewhere within its interval.
func (c *client) call(store diag.Store, kind diag.OpKind, value string) string {
	w := c.w
	c.wait(100 * time.Microsecond)
	op := diag.Op{Kind: kind, Store: store, Start: w.now, Key: c.r.Session, Trace: c.r.Trace, Parent: c.r.Span, Instance: c.r.Instance, Size: diag.NoSize}
	c.wait(time.Millisecond)
	at := slot{store: store, key: op.Key}
	if w.Private || w.Restart {
		at.owner = op.Instance
	}
	switch {
	case kind == diag.Read:
		value = w.read(at)
	case w.Refuse && !w.spares(at.key) && value != "idle" && w.rng.IntN(5) == 0:
		op.Flags = diag.Failed
	default:
		w.write(at, value, w.TTL)
	}
	c.wait(time.Millisecond)
	if value != "" {
		op.Value, op.Size = diag.Fingerprint(op.Key.String(), []byte(value)), diag.Size(len(value))
	} else if kind == diag.Read {
		op.Flags = diag.Miss
	}
	if kind == diag.Write {
		op.TTL = diag.MillisOf(cmp.Or(w.TTL, time.Hour))
	}
	op.End = w.now
	op.Seq, op.Span = w.number(op.Instance)
	w.Ops = append(w.Ops, op)
	return value
}

// request serves one request on some instance.
func (c *client) request(method string, session diag.ID, handle func()) diag.Outcome {
	w := c.w
	c.wait(5 * time.Millisecond)
	instance := diag.Instance(1 + w.FirstInstance + w.rng.IntN(w.Instances))
	if method == "initialize" { // by turns, so that every instance issues sessions
		instance = diag.Instance(1 + w.FirstInstance + w.opened%w.Instances)
		w.opened++
	}
	if w.Restart && w.now > upheaval {
		instance += 10
	}
	if w.spares(session) && (w.Private || w.Restart) {
		instance = cmp.Or(w.spared[session], instance)
		w.spared[session] = instance
	}
	c.r = diag.Request{Method: method, Start: w.now, Session: session, Instance: instance, Status: 200, Outcome: diag.OK, Verb: diag.POST}
	c.r.Seq, c.r.Span = w.number(instance)
	copy(c.r.Trace[:], c.r.Span[:])
	c.r.ID = c.r.Span.String()
	for !w.Unlocked && w.held[session] {
		c.wait(time.Millisecond)
	}
	w.held[session] = true
	handle()
	w.held[session] = false
	c.r.End = w.now
	w.Requests = append(w.Requests, c.r)
	return c.r.Outcome
}

// load reads the session, and refuses the request if there is none.
func (c *client) load() (string, bool) {
	value := c.call(1, diag.Read, "")
	if value == "" {
		c.r.Outcome, c.r.Status = diag.SessionNotFound, 404
	}
	return value, value != ""
}

func (c *client) callTool() {
	w := c.w
	value, found := c.load()
	switch {
	case !found:
		return
	case w.Workload == Replies:
		c.call(1, diag.Write, value+" "+c.r.ID)
		queued := strings.Fields(strings.TrimPrefix(c.call(1, diag.Read, ""), "idle"))
		c.call(1, diag.Write, "idle")
		if len(queued) == 0 {
			c.r.Outcome, c.r.Status = diag.Dropped, 202
		} else if !slices.Equal(queued, []string{c.r.ID}) {
			c.r.Outcome = diag.Misrouted
		}
	case w.TTL > 0 || w.rng.IntN(2) == 0:
		c.r.Tool = "get"
	case w.Workload == Cart:
		c.r.Tool = "add"
		c.call(1, diag.Write, value+" "+c.r.ID)
	default:
		c.r.Tool = "flip"
		c.call(1, diag.Write, map[bool]string{true: "busy", false: "idle"}[value == "idle"])
	}
	if w.SecondStore {
		c.call(2, diag.Write, c.call(2, diag.Read, "")+"+")
	}
}

// use makes a session's calls.
func (c *client) use() {
	w := c.w
	for range w.Calls {
		if c.request("tools/call", c.session, c.callTool) != diag.OK {
			w.Suffered++
		}
		switch n := w.rng.IntN(10); {
		case n == 0 && w.Cancels:
			c.cancel()
		case n == 1 && w.MadeUpIDs:
			c.request("tools/call", diag.ID(w.rng.Uint64()), func() { c.load() })
		case n == 2 && w.Worker && w.Clients == 1:
			c.yield(w.now.Add(time.Second))
			w.write(slot{store: 1, key: c.session}, "idle", 0)
		}
	}
	if w.Deletes && w.Clients == 1 {
		c.request("", c.session, func() { c.r.Verb, c.r.ID = diag.DELETE, ""; c.call(1, diag.Delete, "") })
		c.request("tools/call", c.session, func() { c.load() })
	}
}

// cancel makes a slow call, which ends with no response when its cancellation arrives.
func (c *client) cancel() {
	w := c.w
	c.request("tools/call", c.session, func() {
		c.wait(10 * time.Millisecond)
		note := diag.Request{Method: "notifications/cancelled", Start: w.now, End: w.now + 1000, Session: c.session, Status: 202, Outcome: diag.OK, Verb: diag.POST}
		note.Instance = diag.Instance(1 + w.FirstInstance + w.rng.IntN(w.Instances))
		note.Seq, note.Span = w.number(note.Instance)
		copy(note.Trace[:], note.Span[:])
		w.Requests = append(w.Requests, note)
		c.wait(time.Millisecond)
		c.r.Outcome, c.r.Content = diag.Dropped, diag.EventStream
	})
}

// Run returns a copy of the world in which every client has finished.
func (w World) Run(seed uint64) *World {
	w.rng, w.now = rand.New(rand.NewPCG(seed, uint64(w.FirstInstance))), Epoch
	w.stores, w.held, w.seq = map[slot][]version{}, map[diag.ID]bool{}, map[diag.Instance]uint64{}
	type task struct {
		at   diag.Time
		next func() (diag.Time, bool)
	}
	var tasks []*task
	spawn := func(session diag.ID, life func(*client)) {
		next, _ := iter.Pull(func(yield func(diag.Time) bool) { life(&client{w: &w, yield: yield, session: session}) })
		tasks = append(tasks, &task{w.now, next})
	}
	for n := range w.Sessions {
		spawn(diag.Pseudonym(fmt.Sprint(w.FirstInstance, " ", n)), func(c *client) {
			c.request("initialize", c.session, func() { c.call(1, diag.Write, "idle") })
			for range w.Clients {
				spawn(c.session, (*client).use)
			}
		})
	}
	w.spared = map[diag.ID]diag.Instance{}
	for n := range w.Spared {
		session := diag.Pseudonym(fmt.Sprint(w.FirstInstance, " spared ", n))
		w.spared[session] = 0
		spawn(session, func(c *client) {
			c.wait(100 * time.Millisecond)
			c.request("initialize", c.session, func() { c.call(1, diag.Write, "idle") })
			c.use()
		})
	}
	for len(tasks) > 0 {
		first := slices.MinFunc(tasks, func(a, b *task) int { return int(a.at - b.at) })
		w.now = first.at
		var more bool
		first.at, more = first.next()
		if !more {
			tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t == first })
		}
	}
	return &w
}
