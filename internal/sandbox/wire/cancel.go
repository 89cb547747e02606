package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// MaxSilence is how long a guest that is being asked may send nothing at all.
// One that sends anything is slow, not dead.
const MaxSilence = 30 * time.Second

var (
	errAbandoned = errors.New("a cancelled call is still in progress")
	errSilent    = fmt.Errorf("the guest has not answered for %v", MaxSilence)
)

// cancel asks the guest to end the call, until it has.
func (c *call) cancel(cause error) {
	if !c.cancelled.CompareAndSwap(nil, &cause) {
		return
	}
	go c.repeatCancel()
	go c.watchCancelled()
}

// repeatCancel repeats the request because it travels on another stream, and
// may overtake the call.
func (c *call) repeatCancel() {
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		_, _ = c.client.Call(context.Background(), &Request{Op: OpCancel, Target: c.id}, IO{}, 0) // the call sees a failure
		c.resume()
		select {
		case <-c.done:
			return
		case <-c.client.Done():
			return
		case <-time.After(wait):
		}
	}
}

// watchCancelled lets the caller go if the guest is late, and ends the session
// only if it is silent. Like a watchdog, it counts steps.
func (c *call) watchCancelled() {
	defer startWatchdog(Backstop+c.grace, &c.writing, c.abandon).stop()
	received := c.client.Received()
	for silence := time.Duration(0); silence < MaxSilence; {
		select {
		case <-c.done:
			return
		case <-c.client.Done():
			return
		case <-time.After(watchdogStep):
		}
		silence += watchdogStep
		if now := c.client.Received(); now != received {
			received, silence = now, 0
		}
	}
	c.client.Fail(errSilent)
}

// pauseIfCancelled reads no more of a cancelled call's output until the guest
// knows. Its window then holds the guest back, which would otherwise spend its
// time and the connection on output that delays the cancellation itself.
func (c *call) pauseIfCancelled() error {
	if c.cancelled.Load() == nil {
		return nil
	}
	<-c.resumed
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.abandoned {
		return errAbandoned
	}
	return nil
}

// abandon interrupts the caller's wait for the guest, unless that is over.
func (c *call) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.returned {
		c.abandoned = true
		_ = c.stream.SetReadDeadline(time.Unix(1, 0)) // never fails
		c.resume()
	}
}

// stopWaiting reports whether the call was abandoned. It cannot be afterwards.
func (c *call) stopWaiting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned = true
	return c.abandoned
}

// awaitEnd follows an abandoned call, which may have been left in mid-frame. So
// it goes by the stream's end: after its reply, the guest closes a stream that had
// input, or on which it finds anything but a request.
func (c *call) awaitEnd(hadInput bool) {
	defer c.finish()
	defer c.stream.Close()
	if !hadInput {
		var end [headerSize]byte
		putHeader(end[:], kindEnd, 0)
		_, _ = c.stream.Write(end[:]) // the read sees a failure
	}
	_ = c.stream.SetReadDeadline(time.Time{})
	if _, err := io.Copy(io.Discard, c.stream); err == nil && c.client.Err() == nil {
		c.client.abandoned.Add(-1)
	}
}
