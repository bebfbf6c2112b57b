// Package transport holds the checks on single HTTP exchanges.
package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// requestsThat observes the requests that show something.
func requestsThat(show func(*facts.Facts, int32, *diag.Request) bool) func(*facts.Facts, func(int32, verdict.Observation)) {
	return func(f *facts.Facts, report func(int32, verdict.Observation)) {
		for i, r := range f.Notable() {
			if f.Excuse(i) == 0 && show(f, i, r) {
				report(i, verdict.Observation{Actor: i, Victims: []int32{i}})
			}
		}
	}
}

// saying tells the same thing of each request.
func saying(what string) func(*facts.Facts, int32) verdict.Story {
	return func(f *facts.Facts, i int32) verdict.Story { return verdict.AboutRequest(f.Index, i, what) }
}
