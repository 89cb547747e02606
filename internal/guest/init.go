//go:build linux

package main

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runInit serves one stream after another. It returns when the host is gone,
// unless it was told to persist, and the engine then removes the container.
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

	for wait := firstLinger; ; wait = linger {
		var stream *duplex
		if p := g.persist.Load(); p != nil {
			stream = g.awaitHost(p, streams)
		} else {
			select {
			case stream = <-streams:
			case <-time.After(wait):
				return nil
			}
		}
		_ = wire.Serve(stream, g.handle) // the host reports a failed greeting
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
		if errors.Is(err, errRelay) {
			go followRelay(conn)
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
