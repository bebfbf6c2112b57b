package analyzer

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
)

// Sample says that the server was sampled by key. Every rate then comes from the sample.
type Sample struct {
	// Share is the fraction of keys and sessions that was kept. If the instances differ, it is the smallest.
	Share float64 `json:"share"`
	// Outside counts the requests of other sessions that were kept because they
	// failed, or for a call on a key in the sample. No total of a rate includes them.
	Outside int `json:"requests_outside"`
	// FailedOutside counts those of them that failed.
	FailedOutside int `json:"failed_outside"`
}

// String words the sample, as in "a 10% sample".
func (s *Sample) String() string {
	share := diag.ShareOf(s.Share).String()
	if share[0] == '8' || share == "11%" || share == "18%" {
		return "an " + share + " sample"
	}
	return "a " + share + " sample"
}

// addSample comes after addStats.
func addSample(f *facts.Facts, r *Report) {
	if f.Sample.Share == 0 && len(f.Outside) == 0 {
		return
	}
	s := &Sample{Share: f.Sample.Share.Fraction(), Outside: len(f.Outside) + f.History.Census.Outside}
	for _, i := range f.Outside {
		if f.Suffered(i) {
			s.FailedOutside++
		}
	}
	r.Summary.Sample = s
	r.Summary.Requests += s.Outside
	notice := fmt.Sprintf("the rates come from %s of the keys and sessions", s)
	if s.FailedOutside > 0 {
		notice += fmt.Sprintf(". Failed requests are always kept, so the findings also count %d from outside the sample", s.FailedOutside)
	}
	r.Notices = append(r.Notices, notice)
}

// outside returns the number of requests that no rate includes. It works on nil.
func (s *Sample) outside() int {
	if s == nil {
		return 0
	}
	return s.Outside
}
