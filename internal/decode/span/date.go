package span

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// Dates reads dates with their times. It remembers the last minute, in which
// the next time mostly lies too. The zero value is ready.
type Dates struct {
	minute, zone string
	start        diag.Time // of that minute
}

// Parse reads RFC 3339, or the same with a space and no zone. Anything else is zero.
func (d *Dates) Parse(text []byte) diag.Time {
	minute, seconds, zone, ok := cutSeconds(text)
	if ok && string(minute) == d.minute && string(zone) == d.zone {
		return d.start.Add(seconds)
	}
	for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
		parsed, err := time.Parse(layout, string(text))
		if err != nil || parsed.Year() <= 1970 {
			continue
		}
		if ok {
			*d = Dates{string(minute), string(zone), diag.TimeOf(parsed).Add(-seconds)}
		}
		return diag.TimeOf(parsed)
	}
	return 0
}

// cutSeconds splits a time of the usual form around its seconds and their fraction.
func cutSeconds(text []byte) (minute []byte, seconds time.Duration, zone []byte, ok bool) {
	const start, end = len("2006-01-02T15:04:"), len(time.DateTime)
	if len(text) < end || text[start-1] != ':' || text[start]-'0' > 5 || text[start+1]-'0' > 9 {
		return nil, 0, nil, false
	}
	seconds, zone = time.Duration(intake.Integer(text[start:end]))*time.Second, text[end:]
	if len(zone) > 1 && zone[0] == '.' && zone[1]-'0' <= 9 {
		zone = zone[1:]
		for _, unit := range [...]time.Duration{1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1} {
			if len(zone) == 0 || zone[0]-'0' > 9 {
				break
			}
			seconds, zone = seconds+time.Duration(zone[0]-'0')*unit, zone[1:]
		}
	}
	return text[:start], seconds, zone, len(zone) == 0 || zone[0] == 'Z' || zone[0] == '+' || zone[0] == '-'
}
