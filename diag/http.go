package diag

import "strings"

// Verb is an HTTP method. Zero means unknown.
type Verb uint8

// The methods that MCP uses, and the rest.
const (
	POST Verb = iota + 1
	GET
	DELETE
	OtherVerb
)

var verbs = []string{"", "POST", "GET", "DELETE", "_OTHER"}

func (v Verb) String() string { return verbs[v] }

// ParseVerb maps an HTTP method.
func ParseVerb(name string) Verb {
	for i, n := range verbs {
		if n == name {
			return Verb(i)
		}
	}
	return OtherVerb
}

// Content is the class of a response's content type. Zero means none.
type Content uint8

// The content classes.
const (
	JSON Content = iota + 1
	EventStream
	HTML
	OtherContent
)

var contents = []string{"", "application/json", "text/event-stream", "text/html", "text/plain"}

// String returns a media type of the class.
func (c Content) String() string { return contents[c] }

// ParseContent classifies the value of a Content-Type header.
func ParseContent(header string) Content {
	if header == "application/json" {
		return JSON
	}
	media, _, _ := strings.Cut(header, ";")
	switch media = strings.ToLower(strings.TrimSpace(media)); {
	case media == "":
		return 0
	case media == "application/json" || media == "application/json-rpc" || strings.HasSuffix(media, "+json"):
		return JSON
	case media == "text/event-stream":
		return EventStream
	case media == "text/html" || media == "application/xhtml+xml":
		return HTML
	}
	return OtherContent
}
