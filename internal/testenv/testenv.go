// Package testenv gives tests what they need from the machine: programs, ports and time.
package testenv

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

// InCI reports whether the tests run where everything is installed.
func InCI() bool { return os.Getenv("CI") == "true" }

// Require takes the error of looking for something. If there is one, it skips
// the test, or fails it when CI=true.
func Require(t testing.TB, what string, err error) {
	t.Helper()
	switch {
	case err == nil:
	case InCI():
		t.Fatalf("%s is not installed, and CI=true: %v", what, err)
	default:
		t.Skipf("%s is not installed: %v", what, err)
	}
}

// Program returns the path of the first of names that is installed, as [Require] demands.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	var err error
	for _, name := range names {
		var path string
		if path, err = exec.LookPath(name); err == nil {
			return path
		}
	}
	Require(t, names[0], err)
	return ""
}

// FreePort returns a port of 127.0.0.1 that was free a moment ago.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// FreeAddress is [FreePort] with the host in front.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + FreePort(t)
}

// Await polls until done reports true, and fails the test if it does not within a minute.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
