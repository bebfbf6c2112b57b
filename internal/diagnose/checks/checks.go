// Package checks lists every check.
package checks

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/client"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/load"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/session"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/store"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/stream"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/transport"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// All is in the order of the manual, causes first. The order changes no verdict.
var All = []*verdict.Check{
	&store.FailedWrite, &store.FailedRead, &store.StaleRead, &store.ConcurrentOverwrite, &store.LostUpdate, &store.LostKey, &store.Growth,
	&session.NoAffinity, &session.LostOnRestart, &session.ExpiredEarly,
	&session.HeaderStripped, &session.InitializeRace, &session.WrongStatus,
	&session.CORS, &transport.SharedTransport, &transport.Malformed, &transport.HostRefused, &transport.RoutingStripped, &transport.VersionRefused,
	&transport.Redirect, &load.Saturation,
	&client.NoFallback, &client.SkippedInitialize, &client.Ignores404, &client.ReusesID,
	&stream.GetBroken, &stream.WrongStream, &stream.Buffered, &stream.Cut,
	&transport.Dropped, &transport.Misrouted, &session.NotFound, &transport.NonJSON, &transport.ErrorResponse, &transport.ToolError,
}
