//go:build linux

package main

import (
	"cmp"
	"io"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const ctrlD = 4

// openTerminal connects a command to a new pseudo-terminal.
func (g *guest) openTerminal(t *wire.Terminal, in io.Reader, to *sink) (*stdio, error) {
	master, slave, err := openPTY()
	if err != nil {
		return nil, err
	}
	s := g.newStdio()
	s.child, s.outputs, s.terminal = []int{slave, slave, slave}, []*pipe{master}, true
	setSize(master, t)
	setUTF8(slave)
	g.terminals.Store(t.ID, master)
	s.pumps.open.Add(1)
	go func() {
		defer g.terminals.Delete(t.ID)
		s.pump(to, master)
	}()
	go func() {
		if in != nil {
			if _, err := copyBuffered(master, in); err != nil {
				return
			}
		}
		_, _ = master.Write([]byte{ctrlD})
	}()
	return s, nil
}

// openPTY returns the two ends in the forms that stdio uses.
func openPTY() (master *pipe, slave int, err error) {
	masterFile, slaveFile, err := pty.Open()
	if err != nil {
		return nil, -1, err
	}
	defer masterFile.Close()
	defer slaveFile.Close()
	fd, err := unix.FcntlInt(masterFile.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		master, err = openPipe(fd)
	}
	if err != nil {
		return nil, -1, err
	}
	if slave, err = unix.FcntlInt(slaveFile.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		master.Close()
	}
	return master, slave, err
}

// setUTF8 makes a backspace erase a whole character.
func setUTF8(terminal int) {
	if modes, err := unix.IoctlGetTermios(terminal, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(terminal, unix.TCSETS, modes) // they were just read
	}
}

func (g *guest) resize(t *wire.Terminal) *wire.Reply {
	if master, ok := g.terminals.Load(t.ID); ok {
		setSize(master.(*pipe), t)
	}
	return &wire.Reply{}
}

func setSize(master *pipe, t *wire.Terminal) {
	size := &unix.Winsize{Row: cmp.Or(t.Rows, 24), Col: cmp.Or(t.Cols, 80)}
	_ = master.raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
}
