package simulate

import (
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// Scenario is a world with the causes that are truly at work in it.
type Scenario struct {
	World
	Causes []analyzer.Kind
}

// Scenarios returns the healthy and the broken worlds, by name.
func Scenarios() map[string]Scenario {
	lag, refusal := []analyzer.Kind{analyzer.StaleRead}, []analyzer.Kind{analyzer.FailedWrite}
	race := []analyzer.Kind{analyzer.ConcurrentOverwrite, analyzer.LostUpdate}
	all := map[string]Scenario{
		"ttl that is never renewed": {World{Workload: Cart, TTL: 50 * time.Millisecond}, []analyzer.Kind{analyzer.SessionExpiredEarly}},
	}
	for _, load := range []Workload{Replies, Cart, Toggle} {
		for name, s := range map[string]Scenario{
			"healthy":                  {},
			"healthy with locks":       {World: World{Clients: 4}},
			"healthy with two stores":  {World: World{SecondStore: true}},
			"healthy with odd clients": {World: World{Cancels: true, Deletes: true, MadeUpIDs: true}},
			"healthy with a worker":    {World: World{Worker: true}},
			"lag":                      {World{Lag: true}, lag},
			"lag with locks":           {World{Clients: 4, Lag: true}, lag},
			"lag with two stores":      {World{Lag: true, SecondStore: true}, lag},
			"race":                     {World{Clients: 4, Unlocked: true}, race},
			"refusal":                  {World{Refuse: true}, refusal},
			"refusal with locks":       {World{Clients: 4, Refuse: true}, refusal},
			"eviction":                 {World{Evict: true}, []analyzer.Kind{analyzer.StoreLostKey}},
			"pool":                     {World{Private: true}, []analyzer.Kind{analyzer.NoSessionAffinity}},
			"restart":                  {World{Restart: true, Instances: 1}, []analyzer.Kind{analyzer.SessionLostOnRestart}},
			"lag and race":             {World{Clients: 4, Unlocked: true, Lag: true}, slices.Concat(lag, race)},
			"lag and refusal":          {World{Lag: true, Refuse: true}, slices.Concat(lag, refusal)},
			"race and eviction":        {World{Clients: 4, Unlocked: true, Evict: true}, append(race, analyzer.StoreLostKey)},
		} {
			s.Workload = load
			if load != Toggle || !s.Unlocked { // two flips from one value save the same content, which no evidence shows
				all[string(load)+"/"+name] = s
			}
		}
	}
	return all
}

// Play runs the scenario with six sessions. The seed also picks one to three instances.
func (s Scenario) Play(seed uint64) *World {
	w := s.World
	if w.Instances == 0 {
		w.Instances = 1 + int(seed%3)
	}
	if w.Private {
		w.Instances = max(w.Instances, 2)
	}
	w.Clients = max(w.Clients, 1)
	w.Sessions, w.Calls = 6, max(20/w.Clients, 12)
	return w.Run(seed)
}
