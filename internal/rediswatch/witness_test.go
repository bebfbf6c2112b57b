package rediswatch_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

func TestTheWitnessShowsTheWriteReachingTheReplica(t *testing.T) {
	primary := redistest.Start(t)
	server := &queueServer{primary: primary.Addr}
	r := probeWatching(t, server, append(lagsOnLargeValues(t, server, primary), primary)...)
	wantConfirmed(t, r, analyzer.StaleRead)
	marked := map[string]analyzer.Call{}
	for _, lane := range r.Findings[0].Witness {
		for _, c := range lane.Calls {
			marked[string(c.Role)+" "+c.Op+" "+c.Node] = c
		}
	}
	write, read, arrival := marked["missed write primary"], marked["guilty read replica"], marked["missed write replica"]
	if write.Op == "" || read.Op == "" || arrival.Size != write.Size || arrival.Start < read.End {
		t.Errorf("the witness is %s", asJSON(r.Findings[0].Witness))
	}
}
