package cli

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
)

func TestAClosedSocketDoesNotPassForRoots(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for name, linger := range map[string]int{"closed": -1, "reset": 0} {
		theirs, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		ours, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer ours.Close()
		if err := checkPeer(ours); err != nil {
			t.Errorf("our own connection: %v", err)
		}
		if err := errors.Join(theirs.SetLinger(linger), theirs.Close()); err != nil {
			t.Fatal(err)
		}
		_, _ = io.ReadAll(ours)
		// Another user's closed socket may still have its owner.
		if peer, _ := lookUpPeer(ours); checkPeer(ours) == nil && (peer.UID == 0 || int(peer.UID) != os.Geteuid()) {
			t.Errorf("a connection that was %s passed as %+v", name, peer)
		}
	}
}
