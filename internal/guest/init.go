//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runInit serves one stream after another. It returns when the host is gone,
// unless it was told to keep, and the engine then removes the container.
func runInit(linger, firstLinger time.Duration) error {
	if os.Getpid() != 1 {
		return errors.New("init must be PID 1 of a container")
	}
	calmMonitor()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socketName})
	if err != nil {
		return err
	}
	g, err := newGuest()
	if err != nil {
		return err
	}
	streams := make(chan *duplex)
	go acceptStreams(listener, streams)

	for timeout := time.After(firstLinger); ; {
		select {
		case stream := <-streams:
			_ = wire.Serve(stream, g.handle) // the host reports a failed greeting
			timeout = g.keep.Load().timeout(linger)
		case <-timeout:
			if g.keep.Load() == nil {
				return nil
			}
			g.children.terminate(context.Background(), everything, wire.KillGrace)
			g.children.kill(everything)
			timeout = nil // the files wait for a host, however long that takes
		}
	}
}

// keeping is a [wire.Persist] with its lifetime as a point in time.
type keeping struct {
	idle time.Duration
	end  time.Time // zero for never
}

func newKeeping(keep *wire.Persist) *keeping {
	if keep == nil {
		return nil
	}
	k := &keeping{idle: keep.Idle}
	if keep.Life >= 0 {
		k.end = time.Now().Add(keep.Life)
	}
	return k
}

// timeout fires when a host that has just gone has been away too long.
func (k *keeping) timeout(linger time.Duration) <-chan time.Time {
	switch {
	case k == nil:
		return time.After(linger)
	case !k.end.IsZero() && (k.idle < 0 || time.Until(k.end) < k.idle):
		return time.After(time.Until(k.end))
	case k.idle < 0:
		return nil
	default:
		return time.After(k.idle)
	}
}

// acceptStreams lets each new stream end the one before: a host dials again
// only when it has lost that one, which the guest may not have been told.
func acceptStreams(listener *net.UnixListener, streams chan<- *duplex) {
	var last *duplex
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		stream, err := receiveStream(conn)
		if errors.Is(err, errDoor) {
			go followDoor(conn)
			continue
		} else if err != nil {
			conn.Close()
			continue
		}
		if last != nil {
			last.Close()
		}
		last = stream
		stream.tie(conn)
		streams <- stream
	}
}
