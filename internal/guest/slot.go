//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// inSlot answers a call about files. It holds one of the blocking slots, and if it
// writes the writers' gate, except while it waits for the host.
func (g *guest) inSlot(ctx context.Context, ends wire.IO, writes bool, answer func(host io.ReadWriter) (*wire.Reply, error)) *wire.Reply {
	if ends.In == nil {
		ends.In = bytes.NewReader(nil)
	}
	host := &hostIO{g, ctx, ends, writes}
	host.enterGate()
	defer host.leaveGate()
	select {
	case g.blocking <- struct{}{}:
	case <-ctx.Done():
		return wire.Fail(ctx.Err())
	}
	defer func() { <-g.blocking }()
	reply, err := answer(host)
	if err != nil {
		return wire.Fail(err)
	}
	return reply
}

// hostIO reads a call's input and writes its output with the slot and the gate
// given up, so that a slow host stalls no other file operation, and no save.
type hostIO struct {
	guest  *guest
	ctx    context.Context
	ends   wire.IO
	writes bool
}

func (h *hostIO) Read(p []byte) (int, error)  { return h.yield(h.ends.In.Read, p) }
func (h *hostIO) Write(p []byte) (int, error) { return h.yield(h.ends.Stdout.Write, p) }

func (h *hostIO) yield(transfer func([]byte) (int, error), p []byte) (int, error) {
	if err := h.ctx.Err(); err != nil {
		return 0, err
	}
	<-h.guest.blocking
	h.leaveGate()
	n, err := transfer(p)
	h.enterGate()
	h.guest.blocking <- struct{}{}
	return n, cmp.Or(h.ctx.Err(), err) // so that a cancelled write does not take effect
}

func (h *hostIO) enterGate() {
	if h.writes {
		h.guest.writers.enter()
	}
}

func (h *hostIO) leaveGate() {
	if h.writes {
		h.guest.writers.leave()
	}
}
