package policy

import "time"

// Series of requests that ask for the same things again and again.
const (
	// LongestRotation is the most routes that a series is searched for. A series
	// is too short to ask for each of its subjects on more.
	LongestRotation = 16
	// SearchedChance takes the place of [Chance] for a pattern that was searched
	// for at every length of rotation, and again each time that the series grew.
	SearchedChance = Chance / 1000
	// WindowChance takes the place of [Chance] where the misses themselves mark
	// out the time in which they are counted.
	WindowChance = Chance / 10
	// BetweenRuns is the silence after which scripted requests belong to another
	// run, and perhaps to another server. It is longer than any pause within one.
	BetweenRuns = 30 * time.Second
)
