// Package settle words the steps that would decide an open rival. Each step
// depends on the evidence at hand, so that it is never one that was just taken.
package settle

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// Steps that hold whatever the evidence is.
const (
	RedisErrors = "Run INFO errorstats on Redis. It counts each refusal, such as OOM or READONLY."
	RedisLosses = "Run INFO on Redis. Eviction shows in evicted_keys, and a restart in uptime_in_seconds."
	WatchAll    = "Run the probe again with one more --redis for each replica that it names."
	Timer       = "Compare the server's session timeout with the time for which the session was idle."
	SharedStore = "Check whether the instances are meant to share this store. If they are, check that they are given the same address for it."
	ServerLog   = "Look in the server's log for the witness's request."
	OtherWriter = "Check whether another program, or an instance that exports no spans, writes this key. If one does, record it too."
)

// AllSpans is the step that closes gaps in the spans.
func AllSpans(f *facts.Facts, instance diag.Instance) string {
	switch {
	case f.Numbers.Of[instance] == nil:
		return "Give every span mcpdiag.instance and mcpdiag.seq, so that a missing one shows."
	case f.Coverage.Sampled(instance):
		return "Record a few minutes with sampling turned off, and with an exporter that drops no spans."
	}
	return "Record for longer, and stop the instances before the collector, so that their last spans arrive."
}

// Clocks is the step that orders the calls of two instances.
func Clocks(f *facts.Facts) string {
	if f.Clocks.Stated {
		return "Send the same traffic to a single instance, where one clock orders every call."
	}
	return "Pass --skew with how far the instances' clocks can differ. Pass --skew 0 if they run on one host."
}

// StoreCalls is the step that shows what the store did.
func StoreCalls(f *facts.Facts) string {
	_, unprobed := f.Lacks(facts.Probe)
	switch {
	case f.CallFlags&index.FromStoreLog != 0 && unprobed:
		return "Run mcpdiag probe with --redis for each node, which ties each command to its request."
	case f.CallFlags&index.FromStoreLog != 0:
		return fromInside
	case f.StoreCalls > 0:
		return "Record every store that the witness's request uses, as part of that request."
	case unprobed && len(f.Numbers.Of) > 0:
		return "If the server keeps its sessions in a store, record that store's calls too."
	case unprobed:
		return "Run mcpdiag probe with --redis for each node of the store, or export the store's calls to mcpdiag collect."
	}
	return watchStore
}

const (
	watchStore   = "Watch the store as well, with --redis for each of its nodes."
	fromInside   = "Record the store's calls from inside the server, where their replies can be seen."
	allowMonitor = "Probe again as a Redis user who may run MONITOR, or record the store's calls from inside the server."
)

// Untried returns a step, or the next best one if the evidence shows that the user has already taken it.
func Untried(f *facts.Facts, step string) string {
	switch {
	case !f.Watch.On || !slices.Contains([]string{RedisErrors, RedisLosses, WatchAll, watchStore}, step):
		return step
	case !f.Watch.Logged:
		return allowMonitor
	case step == WatchAll && f.Watch.UnwatchedReplica:
		return step
	}
	return fromInside
}

// Instances is the step that shows which instance answered.
func Instances(r *diag.Request) string {
	if r.Instance == 0 {
		return "Send the same requests to one instance directly, past the load balancer and with a single worker. If they all work there, the sessions are not shared."
	}
	return "Record more sessions on every instance, with clients that try again after a refusal."
}
