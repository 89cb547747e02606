//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

var errRelay = errors.New("the peer is the relay")

// receiveStream takes the descriptors from `guest connect`, and from no one else.
func receiveStream(conn *net.UnixConn) (*duplex, error) {
	// A stranger is turned away before it can keep the others waiting, except
	// where gVisor answers with the asker's own credentials, as it long did.
	peer, err := peerOf(conn)
	if err == nil && (!onGVisor() || int(peer.Pid) != os.Getpid()) {
		err = checkPeer(peer)
	}
	if err != nil {
		return nil, err
	}

	greeting, sender, fds, err := readGreeting(conn)
	if err == nil {
		err = checkPeer(sender)
	}
	switch {
	case err != nil:
	case greeting == greetRelay:
		err = errRelay
	case len(fds) != 2:
		err = errors.New("not two descriptors")
	default:
		return openDuplex(fds[0], fds[1])
	}
	for _, fd := range fds {
		unix.Close(fd)
	}
	return nil, err
}

// peerOf also has the kernel name the sender of each message.
func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := raw.Control(func(fd uintptr) {
		if err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err == nil {
			peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		}
	})
	return peer, errors.Join(closed, err)
}

// readGreeting returns what [greet] sent.
func readGreeting(conn *net.UnixConn) (greeting byte, sender *unix.Ucred, fds []int, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(wire.Linger))
	defer conn.SetReadDeadline(time.Time{}) //nolint:errcheck // fails only once closed
	data, control := make([]byte, 1), make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(2*4))
	_, n, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	for _, m := range messages {
		if rights, err := unix.ParseUnixRights(&m); err == nil {
			fds = append(fds, rights...)
		} else if credentials, err := unix.ParseUnixCredentials(&m); err == nil {
			sender = credentials
		}
	}
	return data[0], sender, fds, err
}

// checkPeer keeps a job from posing as the host. Only the engine can start a
// process that is outside the container or has its parent there, and no job has that uid.
func checkPeer(peer *unix.Ucred) error {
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
