//go:build linux

package modes

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A job's `chmod u+x` can set the very mode that is on loan, and only inotify tells
// that from no change. Where its quota is used up, such a chmod is undone with the loan.

// inotify is opened for the first loan, and never closed: that takes milliseconds.
var inotify = -1

// addWatch returns -1 if the folder cannot be watched.
func addWatch(path string) int {
	if inotify < 0 {
		inotify, _ = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	}
	watch, _ := unix.InotifyAddWatch(inotify, path, unix.IN_ATTRIB)
	return watch
}

func removeWatch(watch int) {
	if watch >= 0 {
		_, _ = unix.InotifyRmWatch(inotify, uint32(watch)) // it is gone already if the folder is
	}
}

// readEvents notes which folders have had a chmod, but for the guest's own of except.
func readEvents(except *folder) {
	var buf [4096]byte
	for {
		n, err := unix.Read(inotify, buf[:])
		if err != nil || n == 0 {
			return
		}
		for events := buf[:n]; len(events) > 0; {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(events[4*i:]) }
			watch, mask, nameLength := int(int32(field(0))), field(1), field(3)
			events = events[unix.SizeofInotifyEvent+nameLength:]
			if mask&unix.IN_ATTRIB == 0 || nameLength > 0 { // one with a name is about an entry
				continue
			}
			for _, f := range folders {
				f.chmodded = f.chmodded || f.watch == watch && f != except
			}
		}
	}
}
