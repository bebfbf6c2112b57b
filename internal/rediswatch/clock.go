package rediswatch

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// offset is how far a node's clock was ahead of the probe's at one time.
type offset struct {
	at          diag.Time // on the node's clock
	least, most diag.Time
}

// narrow takes in a command that was sent and answered on the probe's clock, and stamped on the node's.
func (o *offset) narrow(sent, stamped, answered diag.Time) {
	const grain = diag.Time(time.Microsecond) // MONITOR rounds its stamps down
	least, most := stamped-answered, stamped+grain-sent
	if o.at != 0 && least <= o.most && o.least <= most {
		least, most = max(least, o.least), min(most, o.most)
	}
	*o = offset{stamped, least, most}
}

func (o offset) middle() diag.Time { return o.least + (o.most-o.least)/2 }

// clock translates a node's times to the probe's. It takes the offset to have drifted evenly from first to last.
type clock struct{ first, last offset }

func (c clock) translate(t diag.Time) diag.Time {
	ahead := c.first.middle()
	if c.last.at > c.first.at {
		share := float64(t-c.first.at) / float64(c.last.at-c.first.at)
		ahead += diag.Time(share * float64(c.last.middle()-ahead))
	}
	return t - ahead
}

// error returns how far a translated time may be off.
func (c clock) error() time.Duration {
	return time.Duration(max(c.first.most-c.first.least, c.last.most-c.last.least) / 2)
}

func now() diag.Time { return diag.TimeOf(time.Now()) }
