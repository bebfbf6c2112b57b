package collect

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/archive"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/live"
)

const (
	// TickEvery is how often [Monitor.Tick] should be called.
	TickEvery = 200 * time.Millisecond
	// decodeAt is how many bytes of lines are decoded together. A decoder is too costly to start for each small batch.
	decodeAt = 1 << 20
)

// TuneGC has garbage collected seldom, as long as that keeps the process under
// 300 MB. The user's own settings come first.
func TuneGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(230 << 20)
	}
}

// MonitorConfig sets up a monitor.
type MonitorConfig struct {
	// Live is passed on. Its Announce is called once the evidence is safe.
	Live live.Config
	// Ignore lists the kinds that are neither announced nor counted.
	Ignore []analyzer.Kind
	// Now tells the time.
	Now func() time.Time
	// Warn is told of trouble that loses no line.
	Warn func(error)
}

// Monitor stores lines in an archive, and analyzes them as they come. It is safe for concurrent use.
type Monitor struct {
	config  MonitorConfig
	archive *archive.Archive

	mu       sync.Mutex
	live     *live.Monitor
	finished bool
	lines    []byte // not decoded yet
	part     uint32 // of the first of them
	records  int
	damaged  int

	judged   archive.Position
	unjudged []progress
	resumed  live.Counts // of the spans that an earlier run left unjudged
}

// NewMonitor returns a writer for a [Receiver]. It first judges what a killed run has left unjudged.
func NewMonitor(a *archive.Archive, config MonitorConfig) *Monitor {
	m := &Monitor{config: config, archive: a}
	config.Live.Announce = m.announce
	m.resume(config.Live)
	m.live = live.New(config.Live)
	return m
}

func (m *Monitor) announce(news live.News) {
	if news.Evidence != nil {
		m.archive.Keep(fmt.Sprintf("%s-%s-%s", news.Kind, news.Confidence, news.Severity), news.Part, news.Evidence)
	}
	if m.finished || slices.Contains(m.config.Ignore, news.Kind) {
		return
	}
	if !news.Again {
		m.config.Live.Announce(news)
	}
	if news.GivenUp {
		m.config.Warn(fmt.Errorf("no small excerpt shows the %s %s, so its spans will age out with the rest", news.Confidence, news.Kind))
	}
}

// Write stores a line. Only a line that was stored is analyzed, since exporters send the others again.
func (m *Monitor) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.archive.Write(line)
	if err != nil || m.finished {
		return n, err
	}
	if len(m.lines)+len(line) > decodeAt {
		m.flush()
	}
	if len(m.lines) == 0 {
		m.part = m.archive.Part()
	}
	if len(line) > decodeAt {
		m.decode(line)
	} else {
		m.lines = append(m.lines, line...)
	}
	return n, nil
}

func (m *Monitor) flush() {
	if len(m.lines) > 0 {
		m.decode(m.lines)
		m.lines = m.lines[:0]
	}
}

func decodeLines(lines []byte) (h *diag.History, whole bool) {
	var reader decode.Reader
	reader.Read("a batch", bytes.NewReader(lines))
	whole = len(reader.Damage) == 0
	return reader.History(), whole
}

func (m *Monitor) decode(lines []byte) {
	h, whole := decodeLines(lines)
	if !whole {
		m.damaged++
	}
	m.records += h.Requests.Len() + h.Ops.Len() + h.Links.Len()
	m.live.Add(m.config.Now(), h, m.part)
}

// Tick lets time pass, so that findings show also when no more spans come.
func (m *Monitor) Tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.finished {
		m.flush()
		now := m.config.Now()
		m.live.Tick(now)
		m.noteProgress(now)
	}
}

// Finish ends the analysis and frees its memory. It returns the report on the
// whole run, and how many requests, calls and other spans that was.
func (m *Monitor) Finish() (r *analyzer.Report, records int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finished = true
	m.flush()
	r, m.live = m.live.Finish(), live.New(m.config.Live)
	m.markJudged(m.archive.End())
	if m.damaged > 0 {
		r.Summary.Damaged = true
		r.InputNotices = append(r.InputNotices, batches(m.damaged)+" could not be read whole; mcpdiag analyze names the places")
		r.Conclude()
	}
	return r, m.records
}
