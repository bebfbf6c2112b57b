package policy

// A store that a probe watched.
const (
	// CounterChance is the probability below which a shared counter's rises are
	// taken to be the probe's own. It is far below [Chance], because other
	// clients' errors come in bursts, and the test takes them to come evenly.
	CounterChance = 1e-6
	// UnseenRises is added to the rises that a counter made while no request
	// failed. A short quiet spell then does not pass for a rate of zero.
	UnseenRises = 2
)
