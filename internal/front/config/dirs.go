package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// UnixScheme starts the address of a Unix socket.
const UnixScheme = "unix://"

// DefaultStateDir returns the folder for saved workspaces. It need not exist.
// Package security refuses to mount each folder that it can return.
func DefaultStateDir(getenv func(string) string) (string, error) {
	if dir := getenv("WARMPOOL_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	if base := getenv("XDG_STATE_HOME"); filepath.IsAbs(base) { // the specification ignores a relative one
		return filepath.Join(base, "warmpool"), nil
	}
	if home := cmp.Or(getenv("HOME"), getenv("USERPROFILE")); filepath.IsAbs(home) {
		return filepath.Join(home, ".local", "state", "warmpool"), nil
	}
	return "", errors.New("there is no home folder to keep state in: set WARMPOOL_STATE_DIR")
}

// DefaultSocket returns where a server listens, and a client looks, unless told
// otherwise. It is in the state folder and not in XDG_RUNTIME_DIR, which a login
// has and a cron job has not, and which is emptied at logout.
//
// It makes the socket's folder if need be, so that no other user can make it
// between this check and its use, and pose as the server.
func DefaultSocket(getenv func(string) string) (string, error) {
	state, err := DefaultStateDir(getenv)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(state, socketDir)
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = checkPrivate(dir)
	}
	if err != nil {
		return "", fmt.Errorf("the default socket's folder: %w; mend that, or set WARMPOOL_STATE_DIR to a folder of your own", err)
	}
	return SocketIn(state), nil
}

const socketDir = "run"

// SocketIn returns the address of the default socket within a state folder.
func SocketIn(state string) string { return UnixScheme + filepath.Join(state, socketDir, "api.sock") }
