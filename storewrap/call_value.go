package storewrap

import "github.com/mcpdiag/mcpdiag/diag"

// SetField says that the call is on one field of the key's value, as in a Redis
// hash. Each field is compared by itself, and a delete of the key deletes them
// all. It comes before SetValue and EndRead. The name never leaves the process.
func (c *Call) SetField(name string) { c.entry.Field = c.key.SelectField(name) }

// SetDigest is SetValue for a value whose bytes are not at hand. Equal values
// must have equal digests. A negative size records none.
func (c *Call) SetDigest(digest []byte, size int) {
	c.entry.Size, c.entry.Value = diag.SizeOf(int64(size)), c.key.Fingerprint(digest)
}
