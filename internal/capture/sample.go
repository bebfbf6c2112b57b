package capture

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/parse"
)

// SampleVariable names the environment variable that holds the share of keys and sessions to keep.
const SampleVariable = "MCPDIAG_SAMPLE"

// Sample is the share of keys and sessions whose spans are kept. Zero turns
// sampling by key off, and leaves the choice to the tracer provider.
type Sample float64

// SampleOf rounds a fraction as [diag.Share] does. It returns zero if the fraction is out of range.
func SampleOf(fraction float64) Sample {
	if fraction >= diag.SmallestShare && fraction <= 1 {
		return Sample(diag.ShareOf(fraction).Fraction())
	}
	return 0
}

// SampleFromEnvironment returns the share in [SampleVariable], or zero. A bad
// value must not stop a server, so it goes to OpenTelemetry's error handler.
func SampleFromEnvironment() Sample {
	text := strings.TrimSpace(os.Getenv(SampleVariable))
	if text == "" {
		return 0
	}
	share, ok := parse.Share(text)
	if !ok || SampleOf(share) == 0 {
		otel.Handle(fmt.Errorf("mcpdiag: %s=%q is ignored: give a share from 0.0001 to 1, such as 0.1 or 10%%", SampleVariable, text))
		return 0
	}
	return SampleOf(share)
}

// Holds reports whether a key or a session id is in the sample. The answer
// depends on the text alone, so every process gives the same one, with or
// without a secret. A smaller sample is part of each larger one.
func (s Sample) Holds(name string) bool {
	hash := hashID(name)
	rank, known := ranks.Get(hash)
	if !known {
		rank = uint32(diag.Pseudonym(subjectOf(name)))
		ranks.Put(hash, rank)
	}
	return s.holdsRank(rank)
}

// Draw decides at random, for a request that has no session to decide by.
func (s Sample) Draw() bool { return s.holdsRank(rand.Uint32()) }

func (s Sample) holdsRank(rank uint32) bool { return float64(rank) < float64(s)*(1<<32) }

// ranks holds the ranks of recent keys and ids.
var ranks Recent

// subjectOf returns the part of a key or id that decides whether it is kept.
// Where it ends in a random id, or in such an id and one more field, that is
// the end of the id. So "ID", "sess:ID" and "sess:ID:outbox" are kept together.
func subjectOf(name string) string {
	for _, head := range [...]string{trimSeparators(name), withoutLastField(name)} {
		if endsInRandomID(head) || tailLength(head, isBase32) == base32Length {
			return head[len(head)-minRandom:]
		}
	}
	return name
}

// handlerSample holds the bits of the sample of the handler that was made last.
var handlerSample atomic.Uint64

// SetHandlerSample lets calls that have no request follow a handler's sample.
func SetHandlerSample(s Sample) { handlerSample.Store(math.Float64bits(float64(s))) }

// SampleFor returns the sample that applies to a call on key. It works on a nil or closed recorder.
func (r *Recorder) SampleFor(key *Key) Sample {
	if r != nil && r.hasHandler {
		return r.sample
	}
	bits := handlerSample.Load()
	if bits != 0 {
		return Sample(math.Float64frombits(bits))
	}
	return key.store.sample
}
