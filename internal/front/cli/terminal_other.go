//go:build !unix

package cli

import "os"

// notifyResize does nothing: there is no signal for it here.
func notifyResize(chan<- os.Signal) {}
