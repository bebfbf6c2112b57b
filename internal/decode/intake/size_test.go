package intake_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// The manual promises this, and a new field in a record can break it.
func TestTenMillionCallsFit(t *testing.T) {
	const calls, requests, failed = 10_000_000, 3_400_000, 100_000
	need := calls*int64(intake.OpBytes) + requests*int64(intake.RequestBytes) + failed*limit.SuspectBytes
	if need > limit.Memory {
		t.Errorf("they count as %d MiB, and the limit is %d MiB", need>>20, limit.Memory>>20)
	}
}
