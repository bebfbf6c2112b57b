package proxy

import (
	"encoding/json"
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// maxDiscovery bounds what is kept of the reply to server/discover.
const maxDiscovery = 64 << 10

// offersOnlyHandshakes reports whether a reply to server/discover lists only
// revisions that begin with initialize. A stateful go-sdk server answers so.
func offersOnlyHandshakes(body []byte) bool {
	for _, message := range append(wire.EventData(body), body) {
		var reply struct {
			Result struct{ SupportedVersions []string }
		}
		if json.Unmarshal(message, &reply) == nil && len(reply.Result.SupportedVersions) > 0 {
			return slices.Max(reply.Result.SupportedVersions) < wire.Sessionless
		}
	}
	return false
}
