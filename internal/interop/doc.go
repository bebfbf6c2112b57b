// Package interop tests mcpdiag against the newest MCP SDKs and OpenTelemetry.
//
// It is a module of its own so that nobody who imports mcpdiag gets these
// versions. Through go.work, everything that is built in a clone uses them.
package interop
