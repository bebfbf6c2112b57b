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
	RedisErrors = "Run INFO errorstats on Redis. It counts the commands that Redis refused, by error, such as OOM or READONLY."
	RedisLosses = "Run INFO on Redis. If evicted_keys is above zero, Redis has evicted keys. If uptime_in_seconds is low, it has restarted."
	WatchStore  = "Run the probe again with a --redis for each Redis node, so that it watches the store too."
	WatchAll    = "Run the probe again, and add a --redis for each replica that the probe named."
	Timer       = "Compare the server's session timeout with how long the session was idle."
	SharedStore = "Check whether the instances are meant to share this store. If they are, check that they all have the same address for it."
	ServerLog   = "Look in the server's log for the request that this finding shows."
	OtherWriter = "Check whether anything else writes this key, such as another program or an instance that exports no spans. " +
		"If something does, record it too."
)

// AllSpans is the step that closes gaps in the spans.
func AllSpans(f *facts.Facts, instance diag.Instance) string {
	switch {
	case f.Numbers.Of[instance] == nil:
		return "Add the attributes mcpdiag.instance and mcpdiag.seq to every span, so that mcpdiag can tell when a span is missing."
	case f.Coverage.Sampled(instance):
		return "Set the same MCPDIAG_SAMPLE on every Go instance, or record for a few minutes with sampling turned off. Use an exporter that drops no spans."
	}
	return "Record for longer. Stop the instances before you stop the collector, so that their last spans arrive."
}

// Clocks is the step that orders the calls of two instances.
func Clocks(f *facts.Facts) string {
	if f.Clocks.Stated {
		return "Send the same traffic to a single instance, so that one clock times every call."
	}
	return "Pass --skew with the most by which the instances' clocks can differ. If they run on one host, pass --skew 0."
}

// StoreCalls is the step that shows what the store did.
func StoreCalls(f *facts.Facts) string {
	_, unprobed := f.Lacks(facts.Probe)
	switch {
	case f.CallFlags&index.FromStoreLog != 0 && unprobed:
		return "Run mcpdiag probe with a --redis for each Redis node. The probe can then tell which request sent each command."
	case f.CallFlags&index.FromStoreLog != 0:
		return fromInside
	case f.StoreCalls > 0:
		return "Record the calls to every store that this request uses, and pass them the request's context."
	case unprobed && len(f.Numbers.Of) > 0:
		return "If the server keeps its sessions in a store, record that store's calls too."
	case unprobed:
		return "Run mcpdiag probe with a --redis for each Redis node. Or record the store's calls in the server, and export them to mcpdiag collect."
	}
	return WatchStore
}

const (
	fromInside   = "Record the store's calls from inside the server. Only there can mcpdiag see what the store answered."
	allowMonitor = "Probe again as a Redis user who may run MONITOR, or record the store's calls from inside the server."
)

// Untried returns a step, or the next best one if the evidence shows that the user has already taken it.
func Untried(f *facts.Facts, step string) string {
	switch {
	case !f.Watch.On || !slices.Contains([]string{RedisErrors, RedisLosses, WatchAll, WatchStore}, step):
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
		return "Send the same requests directly to one instance that runs a single worker, with no load balancer in between. " +
			"If they all work there, the instances do not share their sessions."
	}
	return "Record more sessions on every instance. Use clients that try again after their session is refused."
}

// AssumesCloseClocks is taken for granted where requests on two instances are put in order. They pass no values that would bound their clocks.
const AssumesCloseClocks = "The instances' clocks agree to within a second, or to within --skew."
