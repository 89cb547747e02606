package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1

// listenUnix makes a socket that only this user can open. It replaces one that
// a dead server left, and nothing else.
func listenUnix(path string) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("the socket's path %s is over the system's limit of %d bytes: give a shorter one with --listen", path, maxSocketPath)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("the socket's folder: %w", err)
	}
	// Without it, two servers could both find the socket stale, and one remove the other's.
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the socket's lock: %w", err)
	} else if !locked {
		return nil, socketInUse(path)
	}
	defer lock.Close()
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	// A chmod after the bind would leave a moment in which others can connect.
	defer privateUmask()()
	return net.Listen("unix", path)
}

func removeStaleSocket(path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket: remove it, or give another --listen", path)
	}
	switch conn, err := net.DialTimeout("unix", path, time.Second); {
	case err == nil:
		conn.Close()
		return socketInUse(path)
	case !errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("cannot tell whether the socket is in use: %w; remove it, or give another --listen", err)
	}
	return os.Remove(path)
}

func socketInUse(path string) error {
	return fmt.Errorf("a server is already listening on %s: stop it, or give another --listen and --state-dir", path)
}
