// Package diag holds the model that every part of mcpdiag shares: a [History]
// of requests and store operations, and the codec of the X-Mcp-Diag header.
//
// Nothing in the model holds a session id, a key or a value, only pseudonyms,
// sizes and fingerprints.
package diag
