package policy

import "time"

// Clients.
const (
	// Fallback is how soon a client that means to send initialize after a refusal
	// has done so. The SDKs do it at once, and this leaves room for a slow network.
	Fallback = 2 * time.Second
	// Ignored is the number of 404s for one id, each sent after the last had come
	// back, that show a client ignoring them. A careful client may try twice.
	Ignored = 3
	// Linger is how long an exchange may stay open after its client has the
	// response. A call that starts within it need not have met the earlier one.
	Linger = 50 * time.Millisecond
	// RoundTimer is how near to a whole number of seconds a lone cut must be to
	// suggest a timer. About one accident in sixteen comes as near.
	RoundTimer = 30 * time.Millisecond
)
