package kubernetes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/guestbin"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// closedDir is a folder that no command can enter, or open up: its mount is read-only.
const closedDir = wire.GuestDir + "/closed"

// awaitGuest is the init container. Its arguments are pairs of a mode and a
// folder to make, and after "--" any command to end with. It gives up on a host that has died, after at least 25 seconds.
const awaitGuest = `set -e
while [ "$1" != -- ]; do mkdir -m "$1" "$2"; shift 2; done; shift
mkdir ` + closedDir + `; : >` + closedDir + `/log; chmod 0 ` + closedDir + `
tries=0
until [ -e ` + wire.GuestPath + ` ]; do
  [ $((tries += 1)) -le 250 ] || { echo "no host has sent the guest" >&2; exit 1; }
  sleep 0.1
done
exec "$@"`

// receiveGuest names the node's architecture, and reads the guest for it. The
// init container ends as soon as the file has its name, and takes this exec with it.
const receiveGuest = `set -e
uname -m
cat >` + wire.GuestPath + `.part
chmod 555 ` + wire.GuestPath + `.part
echo received
mv ` + wire.GuestPath + `.part ` + wire.GuestPath

// deliver streams the guest into a pod whose init container is running.
func (c *cluster) deliver(ctx context.Context, name string) error {
	s, err := c.exec(name, deliverContainer, "/bin/sh", "-c", receiveGuest)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()

	said := bufio.NewReaderSize(s, 256)
	machine, err := said.ReadSlice('\n')
	if err != nil {
		return err
	}
	_, arch, err := guestbin.ParsePlatform(strings.TrimSpace(string(machine)))
	if err != nil {
		return fmt.Errorf("its node: %w", err)
	}
	build, err := guestbin.Load(arch)
	if err != nil {
		return err
	}
	guest, err := build.Bytes()
	if err != nil {
		return err
	}
	_, _ = s.Write(guest) // if that fails, the read has the better explanation
	s.closeWrite()
	if _, err = said.ReadSlice('\n'); errors.Is(err, io.EOF) {
		return errors.New("its shell ended early")
	} else if err != nil {
		return err
	}
	_, _ = io.CopyN(io.Discard, said, 1) // to hang up now could end the shell before its mv
	return nil
}
