//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/wire"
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

// keeping is a [wire.Keep] with its lifetime as a point in time.
type keeping struct {
	idle time.Duration
	end  time.Time // zero for never
}

func newKeeping(keep *wire.Keep) *keeping {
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

var errDoor = errors.New("the peer is the door")

// receiveStream takes the descriptors from `guest connect`, and from no one else.
func receiveStream(conn *net.UnixConn) (*duplex, error) {
	if err := checkPeer(conn); err != nil {
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(wire.Linger))
	defer conn.SetReadDeadline(time.Time{}) //nolint:errcheck // fails only once closed
	greeting, control := make([]byte, 1), make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := conn.ReadMsgUnix(greeting, control)
	if err != nil {
		return nil, err
	}
	if greeting[0] == greetDoor {
		return nil, errDoor
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no descriptors")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		return nil, errors.New("not two descriptors")
	}
	return openDuplex(fds[0], fds[1])
}

// checkPeer keeps a job from posing as the host. Only the engine can start a
// process that is outside the container or has its parent there, and no job has that uid.
func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if peer == nil || peer.Uid != wire.ConnectUID {
		return errors.New("the peer has the wrong uid")
	}
	if peer.Pid == 0 { // it is in another pid namespace
		return nil
	}
	if parent, ok := parentOf(int(peer.Pid)); !ok || parent != 0 {
		return fmt.Errorf("process %d was not started by the engine", peer.Pid)
	}
	return nil
}
