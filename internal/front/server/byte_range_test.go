package server

import "testing"

func FuzzARangeLiesWithinItsFile(f *testing.F) {
	for _, header := range []string{"bytes=0-0", "bytes=5-", "bytes=-3", "bytes=9-2", "bytes=0-1,4-5", "bytes=0-999999999999999999"} {
		f.Add(header, uint32(10))
	}
	f.Fuzz(func(t *testing.T, header string, size uint32) {
		if offset, length, ok := parseRange(header, int64(size)); ok && length > 0 && (offset < 0 || offset+length > int64(size)) {
			t.Errorf("%q of %d bytes: %d from %d", header, size, length, offset)
		}
	})
}
