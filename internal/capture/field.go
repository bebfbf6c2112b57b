package capture

import (
	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
)

// SelectField returns the ID of one field of the key's value. It is as hard to
// guess as a fingerprint. The key's fingerprints then hold within that field alone.
func (k *Key) SelectField(name string) diag.ID {
	id := diag.ID(xxh3.HashStringSeed(name, ^k.seed) | 1)
	k.seed = xxh3.HashStringSeed(name, k.seed)
	return id
}
