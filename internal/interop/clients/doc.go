// Package clients tests what the proxy makes of real clients: go-sdk, mcp-go and the TypeScript SDK.
package clients
