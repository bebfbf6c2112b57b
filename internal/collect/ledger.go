package collect

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
)

// maxAwaited is how many unstored batches are remembered, in case they are sent again.
const maxAwaited = 100_000

// Ledger keeps account of the batches that did not reach a writer.
type Ledger struct {
	out  io.Writer
	seed maphash.Seed

	mu       sync.Mutex
	awaited  map[uint64]bool // the hashes of lines that failed, and have not come again
	batches  int             // failed, and not stored since
	bytes    int64
	cause    error
	tooLarge int
	others   map[string]int // refusals by their message
}

// NewLedger returns a writer for [NewHandler] that passes each line to out.
func NewLedger(out io.Writer) *Ledger {
	return &Ledger{out: out, seed: maphash.MakeSeed(), awaited: map[uint64]bool{}, others: map[string]int{}}
}

// Write counts a line that fails as lost, until an exporter's retry stores it.
func (l *Ledger) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.out.Write(line)
	if err == nil && len(l.awaited) == 0 {
		return n, nil
	}
	hash := maphash.Bytes(l.seed, line)
	switch {
	case err == nil && l.awaited[hash]:
		delete(l.awaited, hash)
		l.batches--
		l.bytes -= int64(len(line))
	case err != nil && !l.awaited[hash]:
		if len(l.awaited) < maxAwaited {
			l.awaited[hash] = true
		}
		l.batches++
		l.bytes += int64(len(line))
		l.cause = err
	}
	return n, err
}

// Refused takes note of a refusal that [NewHandler] reported.
func (l *Ledger) Refused(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var why *refusal
	switch {
	case !errors.As(err, &why) || why.cause != nil: // Write has counted it
	case why.status == http.StatusRequestEntityTooLarge:
		l.tooLarge++
	default:
		l.others[why.message]++
	}
}

// Lost describes the evidence that was offered and is not in the file.
func (l *Ledger) Lost() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lost []error
	if l.batches > 0 {
		lost = append(lost, fmt.Errorf("refused %s of spans (%d bytes) that could not be stored: %w", batches(l.batches), l.bytes, l.cause))
	}
	if l.tooLarge > 0 {
		lost = append(lost, fmt.Errorf("refused %s of spans as too large", batches(l.tooLarge)))
	}
	return lost
}

// Notices describes the other refusals: uploads that were not batches, or that exporters retry.
func (l *Ledger) Notices() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var notices []string
	for _, message := range slices.Sorted(maps.Keys(l.others)) {
		notices = append(notices, fmt.Sprintf("refused %s with the answer %q", batches(l.others[message]), message))
	}
	return notices
}

func batches(n int) string {
	if n == 1 {
		return "1 batch"
	}
	return fmt.Sprint(n, " batches")
}
