//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/warmpool/warmpool/demux"
)

// maxUnheard is how much of what an interpreter prints between two cells the second one gets.
const maxUnheard = 64 << 10

// outlet is an output of an interpreter, which is always read, for one cell after another.
type outlet struct {
	from    *pipe
	printed *atomic.Int64
	unheard *demux.Capture
	stopped chan struct{}
}

// newOutlet also returns the end for the child.
func newOutlet(printed *atomic.Int64) (*outlet, int, error) {
	from, child, err := newPipe(false)
	if err != nil {
		return nil, -1, err
	}
	o := &outlet{from: from, printed: printed, stopped: make(chan struct{}, 1)}
	o.listen()
	return o, child, nil
}

func (o *outlet) listen() {
	o.unheard = demux.NewCapture(maxUnheard, demux.Tail)
	go o.pump(o.unheard, nil)
}

// attach sends the output to w, until detach. It returns how many earlier bytes are lost.
func (o *outlet) attach(w io.Writer, withUnheard bool) (dropped int64) {
	if o.stop(); !withUnheard {
		o.unheard = demux.NewCapture(0, demux.Tail)
	}
	go o.pump(w, o.unheard.Bytes())
	return o.unheard.Dropped()
}

// detach returns once all that has been written so far has reached the writer.
func (o *outlet) detach() {
	o.stop()
	o.listen()
}

func (o *outlet) stop() {
	_ = o.from.file.SetReadDeadline(time.Unix(1, 0)) // it is open until close
	<-o.stopped
	_ = o.from.file.SetReadDeadline(time.Time{})
}

// pump reads on if the writer fails, so that no cell blocks on a host that is gone.
func (o *outlet) pump(to io.Writer, first []byte) {
	defer func() { o.stopped <- struct{}{} }()
	if len(first) > 0 {
		_, _ = to.Write(first)
	}
	counted := countedReader{o.from, o.printed}
	_, err := copyBuffered(to, counted)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		to = io.Discard
		_, _ = copyBuffered(to, counted)
	}
	_, _ = copyBuffered(to, io.LimitReader(nonblocking{o.from}, int64(o.from.buffered())))
}
