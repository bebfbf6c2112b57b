// Package edge tests the faults between client and handler on real software:
// the TypeScript, Python and Go SDKs, and nginx. Each is set up wrongly on
// purpose, and then with the cure that the finding names.
package edge
