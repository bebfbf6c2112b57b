package rediswatch

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// offset bounds how far a node's clock is ahead of the probe's. The zero value is not measured yet.
type offset struct {
	least, most diag.Time
	measured    bool
}

// narrow takes in a command that was sent and answered on the probe's clock, and stamped on the node's.
func (o *offset) narrow(sent, stamped, answered diag.Time) {
	const grain = diag.Time(time.Microsecond) // MONITOR rounds its stamps down
	least, most := stamped-answered, stamped+grain-sent
	if o.measured && least <= o.most && o.least <= most {
		least, most = max(least, o.least), min(most, o.most)
	}
	*o = offset{least, most, true}
}

// widen takes in a later measurement, so that the bounds hold however the clock drifted in between.
func (o *offset) widen(later offset) {
	if later.measured {
		o.least, o.most = min(o.least, later.least), max(o.most, later.most)
	}
}

// translate moves a time from the node's clock to the probe's.
func (o offset) translate(t diag.Time) diag.Time { return t - o.least - diag.Time(o.error()) }

// error returns how far a translated time may be off.
func (o offset) error() time.Duration { return o.most.Sub(o.least) / 2 }

func now() diag.Time { return diag.TimeOf(time.Now()) }
