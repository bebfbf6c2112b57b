package rediswatch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// notices is what the user should be told.
type notices []string

func (list *notices) add(format string, args ...any) {
	*list = append(*list, fmt.Sprintf(format, args...))
}

func (w *Watcher) notices(e *evidence) []string {
	var list notices
	for _, n := range w.nodes {
		list.addCounters(n)
		list.addLimits(n)
	}
	for _, s := range e.stores {
		for _, address := range s.replicasBeyond(s.replicas) {
			list.add("Redis %s has a replica at %s that was not given and was not contacted. To see the reads that it serves, add it with --redis",
				s.primary.options.Addr, address)
		}
		if len(s.replicas) > 0 && s.resynced() {
			list.add("a replica of Redis %s loaded a snapshot during the run, so what the replicas held is not known", s.primary.options.Addr)
		}
	}
	for _, n := range e.strays {
		list.add("Redis %s is a replica of %s, which was not given and was not contacted. A replica alone shows no fault, so add its primary with --redis",
			n.options.Addr, n.first.primary())
	}
	if len(e.calls) == 0 && slices.ContainsFunc(e.stores, func(s *store) bool { return len(s.logged()) > 0 }) {
		list.add("no command on the probe's sessions reached this Redis. The server may keep them elsewhere, or save none. Or its keys may not hold the session id")
	}
	if w.sieve.short {
		list.add("ids and handles shorter than %d characters were not looked for in Redis, as they would match other users' keys", shortestID)
	}
	if w.denied != nil {
		list.add("the keys of refused sessions could not be looked up (%v), so their loss cannot be confirmed. To confirm it, allow +pttl and +select on those keys", w.denied)
	}
	if w.saveErr != nil {
		list.add("the evidence from Redis was lost: %v", w.saveErr)
	}
	return list
}

// addCounters tells what INFO counted during the run.
func (list *notices) addCounters(n *node) {
	var counts []string
	add := func(count int64, thing, fate string) {
		if count > 1 {
			thing += "s"
		}
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s%s", count, thing, fate))
		}
	}
	for _, code := range refusalCodes {
		add(rise(n.first.errors(code), n.last.errors(code)), "write", " that it refused with the error "+code)
	}
	state := n.state()
	add(state.Evicted, "key", " that it evicted")
	add(state.Expired, "key", " that expired")
	add(state.Restarts, "restart", "")
	if len(counts) > 0 {
		list.add("during the run, Redis %s counted %s. Its counts cover all of its clients", n.options.Addr, strings.Join(counts, ", and "))
	}
}

// addLimits tells what a node's answers leave open.
func (list *notices) addLimits(n *node) {
	address := n.options.Addr
	switch {
	case n.stream == nil:
		list.add("MONITOR is not available on Redis %s (%v), so a stale read or the loss of a session's key there cannot be confirmed. INFO still shows refused writes",
			address, n.denied)
	case !errors.Is(n.stream.err, errFinished):
		list.add("MONITOR on Redis %s was stopped early, because %v. Only INFO covers the rest of the run", address, n.stream.err)
	}
	if n.failure != nil {
		list.add("Redis %s stopped answering during the run: %v", address, n.failure)
	}
	if !n.first.countsErrors() {
		list.add("Redis %s does not count its errors, as 6.2 and later do, so a refused write cannot be confirmed", address)
	}
	if n.first.isReplica() != n.last.isReplica() {
		list.add("Redis %s changed its role during the run", address)
	}
	if n.last.isReplica() && n.last["master_link_status"] != "up" {
		list.add("the replica %s has no link to its primary", address)
	}
	if n.first["cluster_enabled"] == "1" && !n.first.isReplica() {
		list.add("Redis %s is part of a cluster; sessions on nodes that were not given are not seen", address)
	}
}
