package rediswatch

import (
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
)

// info is the fields of a reply to INFO, and the titles of its sections.
type info map[string]string

// refusalCodes are the errors with which Redis turns a write away before it runs.
var refusalCodes = diag.AllRefusals.Codes()

func parseInfo(text string) info {
	fields := info{}
	for _, line := range strings.Split(text, "\r\n") {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = value
	}
	return fields
}

func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// member returns a part of a field such as "ip=10.0.0.2,port=6379".
func (i info) member(field, name string) string {
	for _, pair := range strings.Split(i[field], ",") {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

func (i info) errors(code string) int64 {
	n, _ := strconv.ParseInt(i.member("errorstat_"+code, "count"), 10, 64)
	return n
}

func (i info) isReplica() bool { return i["role"] == "slave" || i["role"] == "replica" }

// countsErrors is false before Redis 6.2.
func (i info) countsErrors() bool {
	_, found := i["# Errorstats"]
	return found
}

// replicaField is the name of a field that describes one replica.
var replicaField = regexp.MustCompile(`^slave\d+$`)

// replicas returns the address of each replica that follows the node.
func (i info) replicas() []string {
	var addresses []string
	for _, field := range slices.Sorted(maps.Keys(i)) {
		if replicaField.MatchString(field) {
			addresses = append(addresses, printableAddress(i.member(field, "ip"), i.member(field, "port")))
		}
	}
	return addresses
}

func (i info) primary() string { return printableAddress(i["master_host"], i["master_port"]) }

var notInAddress = regexp.MustCompile(`[^\w.:\[\]-]`)

// printableAddress joins a host and a port that a peer has named.
func printableAddress(host, port string) string {
	const longest = 260
	address := net.JoinHostPort(host, port)
	return notInAddress.ReplaceAllString(address[:min(len(address), longest)], "?")
}

// advance returns the state that follows from one reply to INFO and the next.
func advance(state diag.NodeState, before, after info) diag.NodeState {
	if before["run_id"] != after["run_id"] {
		state.Restarts++
		before = info{}
	}
	for _, code := range refusalCodes {
		refused := rise(before.errors(code), after.errors(code))
		if refused > 0 {
			state.Refused += refused
			state.RefusedWith |= diag.ParseRefusals(code)
		}
	}
	state.Evicted += rise(before.number("evicted_keys"), after.number("evicted_keys"))
	state.Expired += rise(before.number("expired_keys"), after.number("expired_keys"))
	state.Replicas = after.number("connected_slaves")
	state.IsReplica, state.CountsRefusals = after.isReplica(), after.countsErrors()
	return state
}

// rise returns how far a counter went up. One that fell was reset in between.
func rise(before, after int64) int64 {
	if after < before {
		return after
	}
	return after - before
}
