//go:build go1.26

// The old go line in go.mod is for those who import the libraries. The command
// keeps the newer defaults, such as limits on cookies and on a container's CPUs.
//go:debug default=go1.26

package main
