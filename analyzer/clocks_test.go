package analyzer_test

import (
	"math/rand/v2"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

func TestValueFromBeforeTheRecordingSaysNothingOfClocks(t *testing.T) {
	f := parseFixture(t, `A ping 0-9 ok @1
A exists 1-2
A read 3-4 idle
B tools/call 100-109 ok @2
B write 101-102 busy
B write 103-104 idle
`)
	if r := analyzer.Analyze(f.history(rand.New(rand.NewPCG(1, 0)))); len(r.Notices) > 0 {
		t.Errorf("notices %q", r.Notices)
	}
}
