package main

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// useHugePages asks Linux to back the next size bytes of the heap with huge
// pages. Faulting them in one small page at a time would take a seventh of an
// analysis. Many systems give huge pages only on request, and Go makes none.
//
// The request goes to a block that is never touched, and so takes no memory.
// It stays with those addresses, which the heap uses again once the block is freed.
func useHugePages(size int64) {
	const most = 512 << 20
	block := make([]byte, min(size, most))
	toPage := -uintptr(unsafe.Pointer(unsafe.SliceData(block))) % uintptr(os.Getpagesize())
	_ = syscall.Madvise(block[toPage:], syscall.MADV_HUGEPAGE) // without them it is only slower
	runtime.GC()
}
