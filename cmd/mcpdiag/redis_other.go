//go:build !unix

package main

func refuseSuspension() {}
