//go:build unix

package cli

import "syscall"

// privateUmask closes what this process creates to other users, until restore is called.
func privateUmask() (restore func()) {
	old := syscall.Umask(0o077)
	return func() { syscall.Umask(old) }
}
