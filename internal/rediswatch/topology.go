package rediswatch

import (
	"net"
	"slices"
)

// store is a primary with those of its replicas that were given.
type store struct {
	primary  *node
	replicas []*node
}

// findStores groups the nodes by their replication id, which holds whatever
// names and tunnels lead to them. Strays are the replicas whose primary was not given.
func findStores(nodes []*node) (stores []*store, strays []*node) {
	for _, n := range nodes {
		if !n.first.isReplica() {
			stores = append(stores, &store{primary: n})
		}
	}
	for _, n := range nodes {
		if !n.first.isReplica() {
			continue
		}
		i := slices.IndexFunc(stores, func(s *store) bool { return s.primary.first["master_replid"] == n.first["master_replid"] })
		if i < 0 {
			strays = append(strays, n)
		} else {
			stores[i].replicas = append(stores[i].replicas, n)
		}
	}
	return stores, strays
}

func (s *store) nodes() []*node { return append([]*node{s.primary}, s.replicas...) }

// resynced reports whether a replica may have been sent a whole snapshot during the run. MONITOR does not show the keys in one.
func (s *store) resynced() bool {
	return slices.ContainsFunc(s.nodes(), func(n *node) bool {
		return n.first["sync_full"] != n.last["sync_full"] || n.first["master_sync_in_progress"] == "1"
	})
}

// logged returns the nodes whose MONITOR can be replayed, the primary first.
func (s *store) logged() []*node {
	switch {
	case s.primary.stream == nil:
		return nil
	case s.resynced():
		return []*node{s.primary}
	}
	return slices.DeleteFunc(s.nodes(), func(n *node) bool { return n.stream == nil })
}

// replicasBeyond returns the addresses of all the replicas that the nodes name, less one for each of the known ones.
func (s *store) replicasBeyond(known []*node) []string {
	var addresses []string
	for _, n := range s.nodes() {
		addresses = append(addresses, n.first.replicas()...)
	}
	for _, n := range known {
		if n == s.primary || n.first["master_link_status"] != "up" {
			continue
		}
		// A primary may know a replica by another host than the user does, but the port is the replica's own.
		i := slices.Index(addresses, n.options.Addr)
		if i < 0 {
			i = slices.IndexFunc(addresses, func(address string) bool {
				_, port, _ := net.SplitHostPort(address)
				return port == n.first["tcp_port"]
			})
		}
		if len(addresses) > 0 {
			addresses = slices.Delete(addresses, max(i, 0), max(i, 0)+1)
		}
	}
	return addresses
}
