// Package streams tests the probe's experiments on streams and timers against real servers and nginx.
package streams
