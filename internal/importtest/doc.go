// Package importtest tests what a user gets who imports or installs mcpdiag.
//
// The tests download modules, so they run only when CI is set.
package importtest
