package rediswatch

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
)

const (
	// maxWaiting and maxKept bound the memory, to about 100 MB together.
	maxWaiting, maxKept = 1 << 18, 1 << 18
	// shortestID is the length below which an id would match other users' keys by chance.
	shortestID = 8
	// distinctID is the length from which an id needs no separator around it.
	distinctID = 16
)

var errFull = errors.New("the probe's own keys had too many commands")

// held is a command that has arrived.
type held struct {
	monitor.Command
	node       *node
	at         diag.Time // roughly, on the probe's clock
	namesProbe bool      // it writes a value that holds the probe's name
}

// sieve keeps the commands on the probe's own keys, and forgets all others.
//
// A session's first commands come before the probe learns its id. So every
// command waits for as long as a request may take, and is sifted only then.
type sieve struct {
	wait time.Duration

	mu      sync.Mutex
	owners  map[string]diag.ID // an id to its session's pseudonym, and a handle to zero
	lengths []int              // of the ids
	short   bool               // some id was too short to look for
	waiting []held
	kept    []held
	orphans orphans
}

func newSieve(wait time.Duration) *sieve {
	return &sieve{wait: wait, owners: map[string]diag.ID{}}
}

// own makes the keys whose names hold an id the probe's.
func (s *sieve) own(id string, session diag.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(id) < shortestID {
		s.short = true
		return
	}
	s.owners[id] = max(s.owners[id], session)
	if !slices.Contains(s.lengths, len(id)) {
		s.lengths = append(s.lengths, len(id))
	}
}

// idIn returns the probe's id that a key's name holds, or "". It prefers a session's id to a handle.
func (s *sieve) idIn(name string) (found string) {
	for _, length := range s.lengths {
		for from, to := 0, length; to <= len(name); from, to = from+1, to+1 {
			session, known := s.owners[name[from:to]]
			if !known || length < distinctID && (inWord(name, from-1) || inWord(name, to)) {
				continue
			}
			found = name[from:to]
			if session != 0 {
				return found
			}
		}
	}
	return found
}

func inWord(name string, i int) bool {
	return i >= 0 && i < len(name) && ('0' <= name[i] && name[i] <= '9' || 'a' <= name[i]|0x20 && name[i]|0x20 <= 'z')
}

func (s *sieve) add(c held) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, c)
	for len(s.waiting) > maxWaiting || c.at.Sub(s.waiting[0].at) > s.wait {
		s.sift()
	}
	if len(s.kept) > maxKept {
		return errFull
	}
	return nil
}

// sift keeps or forgets the command that has waited longest.
func (s *sieve) sift() {
	c := &s.waiting[0]
	if c.Kind() == 0 || s.idIn(c.Key.Name) != "" || s.orphans.mayOwn(c) {
		s.kept = append(s.kept, *c)
	}
	*c = held{}
	s.waiting = s.waiting[1:]
}

// lostInitialize takes note of an initialize that failed without telling its session's id.
func (s *sieve) lostInitialize(r diag.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphans.requests = append(s.orphans.requests, r)
}

// place is a key on one node.
type place struct {
	node *node
	key  monitor.Key
}

// written returns where a session's keys were written on a primary.
func (s *sieve) written(id string) []place {
	s.mu.Lock()
	defer s.mu.Unlock()
	var places []place
	for _, list := range [][]held{s.kept, s.waiting} {
		for i := range list {
			c := &list[i]
			if !c.writesPrimary() || !strings.Contains(c.Key.Name, id) {
				continue
			}
			p := place{c.node, c.Key}
			if !slices.Contains(places, p) && s.idIn(c.Key.Name) == id {
				places = append(places, p)
			}
		}
	}
	return places
}

func (c *held) writesPrimary() bool { return c.Kind() == diag.Write && !c.node.first.isReplica() }

// owner says whose a key is. A key that a handle names has neither field.
type owner struct {
	session diag.ID
	request *diag.Request // the initialize that made the key and never told its id
}

// finish returns the commands on the probe's keys, and the owner of each key. The streams must have ended.
func (s *sieve) finish() ([]held, map[monitor.Key]owner) {
	for len(s.waiting) > 0 {
		s.sift()
	}
	owners, shapes := map[monitor.Key]owner{}, map[shape]bool{}
	var unowned []held
	for _, c := range s.kept {
		id := s.idIn(c.Key.Name)
		if id == "" {
			unowned = append(unowned, c)
			continue
		}
		owners[c.Key] = owner{session: s.owners[id]}
		if s.owners[id] != 0 {
			shapes[shapeOf(c.Key.Name, id)] = true
		}
	}
	for key, request := range s.orphans.adopt(unowned, shapes) {
		owners[key] = owner{request: request}
	}
	own := slices.DeleteFunc(s.kept, func(c held) bool {
		_, owned := owners[c.Key]
		return !owned && c.Kind() != 0
	})
	s.kept, s.waiting, s.owners, s.orphans = nil, nil, nil, orphans{}
	return own, owners
}
