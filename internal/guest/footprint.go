//go:build linux

package main

import (
	"bytes"
	"os"
	"runtime/debug"
	"strconv"
)

// maxGrowth is how far the guest may grow before it gives memory back.
const maxGrowth = 4 << 20

// footprint keeps the guest small. Its memory comes out of the jobs' share, and
// the kernel starts each command's peak memory at the guest's own.
type footprint struct {
	statm, clearRefs *os.File // nil if the kernel has none
	base             int
}

func newFootprint() *footprint {
	f := new(footprint)
	f.statm, _ = os.Open("/proc/self/statm")
	f.clearRefs, _ = os.OpenFile("/proc/self/clear_refs", os.O_WRONLY, 0)
	f.base = f.private()
	return f
}

// private returns the resident bytes that no file backs.
func (f *footprint) private() int {
	var buf [128]byte
	n, _ := f.statm.ReadAt(buf[:], 0)
	fields := bytes.Fields(buf[:n])
	if len(fields) < 3 {
		return 0
	}
	resident, _ := strconv.Atoi(string(fields[1]))
	shared, _ := strconv.Atoi(string(fields[2]))
	return (resident - shared) * os.Getpagesize()
}

// trim gives back what a large call left behind, and forgets that peak.
func (f *footprint) trim() {
	if f.private() > f.base+maxGrowth {
		debug.FreeOSMemory()
	}
	const resetPeak = "5"
	_, _ = f.clearRefs.WriteString(resetPeak)
}
