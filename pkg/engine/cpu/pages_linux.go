package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a large buffer most of its TLB misses. It is only advice, which may be refused.
func preferHugePages(values []float32) {
	const large = 8 << 20
	if size := 4 * len(values); size >= large { // the allocator starts these on a page
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), size), unix.MADV_HUGEPAGE)
	}
}
