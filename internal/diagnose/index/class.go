package index

import (
	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Class is a set of requests that asked for the same thing and ended in the
// same way. Millions of requests fall into a few classes, so a question about a
// class spares a pass over the requests.
type Class struct {
	// Sample is one of the requests. All of them have its method, tool, verb,
	// step, traits, outcome, reason, content and flags. Its other fields are its own.
	Sample *diag.Request
	Count  int

	key     classKey
	outcome diag.Outcome
	inRates bool   // its requests are MCP requests, and are not outside the sample
	handler uint16 // a hash of the method and the tool
}

type classKey struct {
	method, tool string
	small        uint64 // the other fields, side by side
}

// smallFields puts side by side the fields of a class that are numbers.
func smallFields(r *diag.Request) uint64 {
	small := uint64(r.Verb) | uint64(r.Step)<<8 | uint64(r.Outcome)<<16 | uint64(r.Reason)<<24 | uint64(r.Content)<<32 | uint64(r.Flags)<<40
	if Has(r, NeverIssued) {
		small |= 1 << 63
	}
	return small
}

// uncounted is the class of what is no MCP request, repeats one, or was merged into one.
const uncounted = 0

// classes numbers the classes in the order of their coming.
type classes struct {
	list    []Class
	numbers map[classKey]int32
	recent  [256]int32 // spares most requests the map
}

func newClasses() *classes {
	return &classes{list: make([]Class, uncounted+1), numbers: map[classKey]int32{}}
}

// of returns the number of a request's class. The request may be nil.
func (c *classes) of(r *diag.Request) int32 {
	if r == nil || r.Is(diag.NotMCP) {
		return uncounted
	}
	small := smallFields(r)
	recent := &c.recent[(small*golden+glance(r.Method)<<16+glance(r.Tool))*golden>>56]
	likely := &c.list[*recent].key
	if *recent != uncounted && likely.small == small && likely.method == r.Method && likely.tool == r.Tool {
		return *recent
	}
	key := classKey{r.Method, r.Tool, small}
	number, known := c.numbers[key]
	if !known {
		number = int32(len(c.list))
		handler := uint16(xxh3.HashString(r.Method) + xxh3.HashString(r.Tool)>>1)
		c.numbers[key], c.list = number, append(c.list, Class{Sample: r, key: key, outcome: r.Outcome, handler: handler, inRates: !r.Is(diag.OutsideSample)})
	}
	*recent = number
	return number
}

// glance is a weak and quick hash of a name.
func glance(name string) uint64 {
	if name == "" {
		return 0
	}
	return uint64(len(name))<<8 | uint64(name[len(name)-1])
}
