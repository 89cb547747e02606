package cli

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// These are the kernel's inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg: see sock_diag(7).
type (
	socketID struct {
		Ports     [4]byte // its own and its peer's, big-endian
		Src, Dst  [16]byte
		Interface uint32
		Cookie    uint64
	}
	socketQuery struct {
		Header           unix.NlMsghdr
		Family, Protocol uint8
		_                [2]byte
		States           uint32
		ID               socketID
	}
	socketInfo struct {
		Header     unix.NlMsghdr
		_          [4]byte
		ID         socketID
		_          [3]uint32
		UID, Inode uint32
	}
)

var errPeerGone = errors.New("it was closed before its user could be told")

// checkPeer fails unless the other end of a TCP connection over 127.0.0.1 belongs
// to this process's user or to root.
func checkPeer(conn net.Conn) error {
	peer, err := lookUpPeer(conn)
	switch {
	case err != nil:
		return err
	case peer.UID == 0 && peer.Inode == 0: // anybody's socket can look like root's once it is closed
		return errPeerGone
	case peer.UID != 0 && int(peer.UID) != os.Geteuid():
		return fmt.Errorf("it belongs to user %d", peer.UID)
	}
	return nil
}

// lookUpPeer asks for the one socket. A search of /proc/net/tcp takes longer with
// every connection of the machine, and can skip a line.
func lookUpPeer(conn net.Conn) (info socketInfo, err error) {
	theirs, _ := conn.RemoteAddr().(*net.TCPAddr)
	ours, _ := conn.LocalAddr().(*net.TCPAddr)
	query := socketQuery{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: socketID{Cookie: ^uint64(0)}}
	query.Header = unix.NlMsghdr{Len: uint32(binary.Size(query)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(query.ID.Ports[:], theirs.AddrPort().Port())
	binary.BigEndian.PutUint16(query.ID.Ports[2:], ours.AddrPort().Port())
	copy(query.ID.Src[:], theirs.IP.To4())
	copy(query.ID.Dst[:], ours.IP.To4())

	failed := func(err error) (socketInfo, error) {
		return info, fmt.Errorf("the kernel does not tell its user: %w", err)
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return failed(err)
	}
	kernel := os.NewFile(uintptr(fd), "sock_diag")
	defer kernel.Close()
	if err := binary.Write(kernel, binary.NativeEndian, query); err != nil {
		return failed(err)
	}
	// An error quotes the query, which makes it as long as an answer.
	if err := binary.Read(kernel, binary.NativeEndian, &info); err != nil {
		return failed(err)
	}
	// With no such connection the kernel may offer a listener on the peer's port.
	if info.Header.Type != unix.SOCK_DIAG_BY_FAMILY || info.ID.Ports != query.ID.Ports {
		return info, errors.New("the kernel lists no socket for it")
	}
	return info, nil
}
