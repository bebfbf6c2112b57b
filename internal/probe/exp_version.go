package probe

import (
	"context"
	"net/http"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func init() {
	register(&experiment{
		name:  "newer-version",
		about: "It sends initialize with a version header that is newer than the server's, to see whether the server still negotiates.",
		stage: contention, finds: []analyzer.Kind{analyzer.VersionRefused},
		needs: func(e *era) bool {
			return byDefault(e) && e.Revision == "" && e.revision < mcpclient.NewestLegacy &&
				!e.saw(func(r *Record) bool { return r.Step == diag.NewerVersion })
		},
		lanes: 1, trials: atMost(1), cost: 3, run: runNewerVersion,
	})
}

// initializeAsNewest is the first request of a client that sends its version header from the start.
func initializeAsNewest() mcpclient.Message {
	m := mcpclient.Initialize
	m.Extra = http.Header{wire.VersionHeader: {mcpclient.NewestLegacy}}
	return m
}

func runNewerVersion(ctx context.Context, l *lab) {
	l.makeRoom(ctx)
	if !l.hasRoom() {
		l.leaveUnchecked(noRoom, analyzer.VersionRefused)
		return
	}
	if !l.next(ctx) {
		return
	}
	s := l.newSession()
	s.Revision = mcpclient.NewestLegacy
	r := l.try(ctx, request{session: s, message: initializeAsNewest(), step: diag.NewerVersion})
	if r.succeeded() {
		r.Step = diag.Setup
	}
	r.request.step = diag.Setup
	l.finishAndEnd(ctx, &r)
}
