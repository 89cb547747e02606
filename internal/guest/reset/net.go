//go:build linux

package reset

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// netState finds TCP sockets that outlive their process, as in TIME_WAIT: they
// hold a port that the next job may want. Reading /proc/net/tcp would take ten
// milliseconds, since it walks the whole machine's table.
type netState struct {
	files []*os.File
}

func recordNet() (*netState, error) {
	s := new(netState)
	for _, name := range []string{"/proc/net/sockstat", "/proc/net/sockstat6"} {
		file, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s.files = append(s.files, file)
	}
	return s, nil
}

// verify gives connections that are closing a few milliseconds to finish.
func (s *netState) verify() error {
	for wait := time.Millisecond; s.busy(); wait *= 2 {
		if wait > 32*time.Millisecond {
			return errors.New("a TCP connection outlived its process")
		}
		time.Sleep(wait)
	}
	return nil
}

// busy reads lines like "TCP: inuse 0 orphan 0 tw 0 alloc 3 mem 1". Only inuse
// and tw are the container's own; the others count the whole machine.
func (s *netState) busy() bool {
	var buf [1024]byte
	for _, file := range s.files {
		n, _ := unix.Pread(int(file.Fd()), buf[:], 0)
		if n <= 0 {
			return true
		}
		for line := range bytes.Lines(buf[:n]) {
			if !bytes.HasPrefix(line, []byte("TCP")) {
				continue
			}
			fields := bytes.Fields(line)
			for i := 1; i+1 < len(fields); i += 2 {
				if key := string(fields[i]); (key == "inuse" || key == "tw") && string(fields[i+1]) != "0" {
					return true
				}
			}
		}
	}
	return false
}
