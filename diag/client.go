package diag

import (
	"net/http"

	"github.com/zeebo/xxh3"
)

// Client tells apart the programs that send requests. Two copies of one program
// look alike. Only a source that records every request of a client sets it, such
// as the proxy or a browser's archive. Zero means any other source.
type Client uint16

// The low bits of a Client. The others are a hash of the User-Agent.
const (
	inBrowser Client = 1 << iota
	recorded
)

// ClientOf returns the client that sent a request with this header.
func ClientOf(h http.Header) Client {
	c := Client(xxh3.HashString(h.Get("User-Agent")))&^inBrowser | recorded
	if h.Get("Origin") != "" {
		c |= inBrowser
	}
	return c
}

// InBrowser reports whether the client names an origin, as a web page does. CORS may then hide headers from it.
func (c Client) InBrowser() bool { return c&inBrowser != 0 }
