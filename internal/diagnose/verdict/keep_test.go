package verdict

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
)

func TestKeptRulingOutlastsLaterOnes(t *testing.T) {
	kinds := []kind.Kind{kind.StaleRead, kind.FailedWrite}
	pattern := Pattern[kind.Kind]{
		Observe: func(_ *facts.Facts, report func(kind.Kind, Observation)) {
			for _, k := range kinds {
				report(k, Observation{Actor: index.None})
			}
		},
		TellAs: map[kind.Kind]func(*facts.Facts, kind.Kind) Story{},
	}
	for _, k := range kinds {
		weigh := func(_ *facts.Facts, evidence kind.Kind) Weight { return LikelyIf(evidence == k, "") }
		pattern.Rivals = append(pattern.Rivals, Rival[kind.Kind]{Cause: k, Weigh: weigh})
		pattern.TellAs[k] = func(_ *facts.Facts, evidence kind.Kind) Story {
			return Story{Message: string(k), Detail: string(evidence)}
		}
	}
	var kept []*Ruling
	Rule(facts.Establish(index.New(new(diag.History)), nil), []*Check{{Patterns: []AnyPattern{pattern}}}, func(r *Ruling) { kept = append(kept, r.Keep()) })
	for i, k := range kinds {
		r, story := kept[i], kept[i].Explain()
		if r.Kind != k || r.Alternatives[0] != kinds[1-i] || story.Message != string(k) || story.Detail != string(k) {
			t.Errorf("the ruling on %s names %s beside %v, and tells of %s as %s", k, r.Kind, r.Alternatives, story.Detail, story.Message)
		}
	}
}
