//go:build linux

package main

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pipe is a polled descriptor. Unlike an os.File it makes raw system calls, so
// the runtime never wants another thread for it, however starved the guest is.
type pipe struct {
	file *os.File
	raw  syscall.RawConn
}

// openPipe takes over fd.
func openPipe(fd int) (*pipe, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "pipe")
	raw, err := file.SyscallConn()
	return &pipe{file, raw}, err
}

// newPipe returns the guest's end of a new pipe, and the blocking end for a child.
func newPipe(childReads bool) (*pipe, int, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	ours, theirs := fds[0], fds[1]
	if childReads {
		ours, theirs = theirs, ours
	}
	p, err := openPipe(ours)
	if err != nil {
		unix.Close(theirs)
	}
	return p, theirs, err
}

// newSocketPair is newPipe for both directions.
func newSocketPair() (*pipe, int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, err
	}
	p, err := openPipe(fds[0])
	if err != nil {
		unix.Close(fds[1])
	}
	return p, fds[1], err
}

// sendFiles writes to a socket that has room for a first part, which the descriptors go with.
func (p *pipe) sendFiles(b []byte, files ...uintptr) (err error) {
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file)
	}
	sent := 0
	closedErr := p.raw.Control(func(fd uintptr) {
		sent, err = unix.SendmsgN(int(fd), b, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	})
	if err = cmp.Or(closedErr, err); err == nil {
		_, err = p.Write(b[sent:])
	}
	return err
}

func transfer(trap, fd uintptr, b []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (p *pipe) Read(b []byte) (n int, err error) {
	waitErr := p.raw.Read(func(fd uintptr) bool {
		n, err = transfer(unix.SYS_READ, fd, b)
		return err != unix.EAGAIN //nolint:errorlint // a bare errno
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case n == 0 && err == nil && len(b) > 0:
		return 0, io.EOF
	}
	return n, err
}

func (p *pipe) Write(b []byte) (sent int, err error) {
	waitErr := p.raw.Write(func(fd uintptr) bool {
		for err = nil; sent < len(b) && err == nil; {
			var n int
			n, err = transfer(unix.SYS_WRITE, fd, b[sent:])
			sent += n
		}
		return err != unix.EAGAIN //nolint:errorlint // a bare errno
	})
	if waitErr != nil {
		return sent, waitErr
	}
	return sent, err
}

// nonblocking reads a pipe, and fails where it would have to wait.
type nonblocking struct{ *pipe }

func (p nonblocking) Read(b []byte) (n int, err error) {
	if p.raw.Control(func(fd uintptr) { n, err = transfer(unix.SYS_READ, fd, b) }) != nil || n == 0 {
		return 0, io.EOF
	}
	return n, err
}

// buffered returns the number of bytes that are waiting to be read.
func (p *pipe) buffered() (n int) {
	_ = p.raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	return n
}

func (p *pipe) Close() error { return p.file.Close() }

// duplex is the stream to the host.
type duplex struct {
	in, out *pipe
	carrier io.Closer // the connection to `guest connect`, if any
}

func openDuplex(inFD, outFD int) (*duplex, error) {
	in, err := openPipe(inFD)
	if err != nil {
		unix.Close(outFD)
		return nil, err
	}
	out, err := openPipe(outFD)
	if err != nil {
		in.Close()
		return nil, err
	}
	return &duplex{in: in, out: out}, nil
}

func (d *duplex) Read(b []byte) (int, error)  { return d.in.Read(b) }
func (d *duplex) Write(b []byte) (int, error) { return d.out.Write(b) }

// tie makes the stream and the process that holds it open end together.
func (d *duplex) tie(carrier io.ReadCloser) {
	d.carrier = carrier
	go func() {
		_, _ = carrier.Read(make([]byte, 1))
		d.Close()
	}()
}

func (d *duplex) Close() error {
	if d.carrier != nil {
		d.carrier.Close()
	}
	d.in.Close()
	return d.out.Close()
}
