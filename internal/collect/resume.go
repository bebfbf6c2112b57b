package collect

import (
	"bufio"
	"fmt"
	"io"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/archive"
	"github.com/mcpdiag/mcpdiag/internal/live"
)

// progress is how far the archive reached at some time.
type progress struct {
	at    time.Time
	until archive.Position
}

// resume judges the spans that a killed run had acknowledged and not judged yet. Their findings are
// printed, counted and kept as evidence. They get a monitor of their own, as the report covers this run only.
func (m *Monitor) resume(config live.Config) {
	earlier, now := live.New(config), m.config.Now()
	err := m.archive.Unjudged(func(part uint32, old bool, lines io.Reader) {
		var batch []byte
		for reader := bufio.NewReader(lines); ; {
			line, err := reader.ReadBytes('\n')
			batch = append(batch, line...)
			if len(batch) >= decodeAt || err != nil {
				h, _ := decodeLines(batch)
				now, batch = earlier.Replay(now, h, part, old), batch[:0]
			}
			if err != nil {
				return
			}
		}
	})
	if err != nil {
		m.config.Warn(fmt.Errorf("the last spans of an earlier run could not be judged; mcpdiag analyze can do that: %w", err))
	}
	earlier.Finish()
	m.resumed = earlier.Counts()
	m.markJudged(m.archive.End())
}

// noteProgress records which lines have had the time to be judged.
func (m *Monitor) noteProgress(now time.Time) {
	end := m.archive.End()
	n := len(m.unjudged)
	if n == 0 && end != m.judged || n > 0 && end != m.unjudged[n-1].until {
		m.unjudged = append(m.unjudged, progress{now, end})
	}
	until := m.judged
	for len(m.unjudged) > 0 && now.Sub(m.unjudged[0].at) >= live.JudgedWithin {
		until, m.unjudged = m.unjudged[0].until, m.unjudged[1:]
	}
	if until != m.judged {
		m.markJudged(until)
	}
}

func (m *Monitor) markJudged(until archive.Position) {
	m.judged = until
	// If this fails, a later run judges some spans again. A disk that is full is reported by the writes of the spans.
	_ = m.archive.MarkJudged(until)
}
