package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return e.signal.String() }
func (e signalError) Unwrap() error { return context.Canceled }
func (e signalError) exitCode() int { return 128 + int(e.signal) }

// signalContext ends at the first Ctrl-C, SIGTERM or hang-up, which leaves
// time to clean up. A second one ends the process at once.
func signalContext() (context.Context, func()) {
	// A write to a closed pipe must fail, and not kill the process with its containers still up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		defer signal.Stop(signals)
		select {
		case sig := <-signals:
			number, _ := sig.(syscall.Signal)
			cancel(signalError{number})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
