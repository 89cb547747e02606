package container

import (
	"bytes"
	"cmp"
	"io"
	"sync"
)

// maxUnread is how much of a stream a [Child] holds for its reader.
const maxUnread = 4 << 20

// maxInFlight is more than can be on its way from a command that has ended.
const maxInFlight = 2 << 20

// outputPipe is a pipe with a buffer. A command's streams share one connection, so
// with none, a line on stderr that no one reads would hold up stdout.
type outputPipe struct {
	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	err     error // for the reader, after all that is unread
	closed  bool  // by the reader
	credit  int   // what may yet be written past maxUnread
	hurried bool  // a write that would block is dropped
	dropped int64
}

func newOutputPipe() *outputPipe {
	p := new(outputPipe)
	p.changed.L = &p.mu
	return p
}

// change runs edit under the lock, and wakes both ends.
func (p *outputPipe) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	p.changed.Broadcast()
}

func (p *outputPipe) Write(data []byte) (int, error) {
	p.change(func() {
		full := func() bool { return p.unread.Len() >= maxUnread && p.credit <= 0 }
		for full() && !p.hurried {
			p.changed.Wait()
		}
		if p.dropped > 0 || full() {
			p.dropped += int64(len(data))
		} else if !p.closed {
			if p.unread.Len() >= maxUnread {
				p.credit -= len(data)
			}
			p.unread.Write(data)
		}
	})
	return len(data), nil
}

func (p *outputPipe) Read(data []byte) (n int, err error) {
	p.change(func() {
		for p.unread.Len() == 0 && p.err == nil && !p.closed {
			p.changed.Wait()
		}
		switch {
		case p.closed:
			err = io.ErrClosedPipe
		case p.unread.Len() == 0:
			err = p.err
		default:
			n, err = p.unread.Read(data)
		}
	})
	return n, err
}

func (p *outputPipe) Close() error {
	p.change(func() { p.closed, p.unread = true, bytes.Buffer{} })
	return nil
}

// makeRoom takes in the last output of a command that may be ending, behind which its
// result waits. If it is sure to end, whatever it prints beyond that is dropped.
func (p *outputPipe) makeRoom(sure bool) {
	p.change(func() { p.credit, p.hurried = maxInFlight, p.hurried || sure })
}

// end gives the reader err in place of the end of the file, so that a part of the
// output never passes for the whole.
func (p *outputPipe) end(err error) (dropped int64) {
	p.change(func() { p.err, dropped = cmp.Or(err, io.EOF), p.dropped })
	return dropped
}
