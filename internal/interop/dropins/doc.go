// Package dropins tests examples/php and examples/python against real Redis
// and the mcpdiag command.
//
// The tests need php with the redis extension, Nyholm's PSR-7 and Symfony's Uid
// on its include path. They also need a Python with mcp, fastmcp, uvicorn and
// redis, which MCPDIAG_TEST_PYTHON names if it is not python3. Without those
// they skip, or fail when CI=true. .ci/run installs them.
package dropins
