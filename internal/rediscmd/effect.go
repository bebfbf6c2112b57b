// Package rediscmd is the table of what Redis commands do to keys. The go-redis
// hook and the decoder of MONITOR logs share it.
package rediscmd

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Args is a command. Argument 0 is its name, in any case.
type Args interface {
	Len() int
	// Text is called for names, options and numbers, never for keys or values.
	Text(i int) string
}

// Effect is what a command does to one key, or to one field of a hash.
//
// A change of lifetime alone, as by EXPIRE, is an Exists with a TTL. A lifetime
// that has already run out makes a Delete.
type Effect struct {
	Kind diag.OpKind
	// Key is the index of the key in the command's Args.
	Key int
	// Field is the index of the field, or zero for the whole key. Lifetimes and conditions are then the field's.
	Field int
	// Item is the position of the effect's part in a reply that is a list.
	Item int
	// Value is the index of the value that a write leaves, or zero if no argument holds it.
	Value int
	// TTL is the lifetime that the key gets. It is zero if unlimited or unchanged.
	TTL time.Duration
	// When is the condition under which the key is changed.
	When Condition
	// Opaque marks a read or write whose value cannot be compared with others,
	// because it is computed or is only a part of what the key holds.
	Opaque bool
	// Persist marks a command that takes the key's lifetime away and leaves its value.
	Persist bool
	// KeepTTL marks a write that leaves the key's lifetime as it was.
	KeepTTL bool
	// Reply says what the command's reply shows about this effect.
	Reply Reply
}

// Condition is what must hold for a command to change a key.
type Condition uint8

// The conditions.
const (
	Always     Condition = iota
	IfAbsent             // NX; for several keys, all must be absent
	IfPresent            // XX, GETDEL, EXPIRE; for several keys, all must be present
	IfValue              // IFEQ, IFNE, IFDEQ, IFDNE
	IfLifetime           // NX, XX, GT or LT of EXPIRE, on a key that is present
)

// Reply is the meaning of a command's reply.
type Reply uint8

// The meanings.
const (
	Silent  Reply = iota // it shows nothing about the key
	Value                // the key's value before the command, or nil
	Values               // a list with the value or nil of each key or field
	Codes                // a list with a number for each field: -2 if it is absent, and above 0 if it was changed
	Fields               // every field of a hash with its value
	Count                // how many of the keys exist
	Applied              // nil or 0 if the condition did not hold
	Members              // all of a collection, which is empty if the key is absent
)
