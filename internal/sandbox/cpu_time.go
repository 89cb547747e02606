package sandbox

import (
	"fmt"
	"math"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// DefaultTimeout returns the timeout of a command that has none of its own. One with a
// limit on processor time gets long enough to use that up on a machine that is far too busy.
func DefaultTimeout(usual, cpuTime time.Duration) time.Duration {
	const oversubscription = 16
	switch {
	case usual < 0 || cpuTime <= 0:
		return usual
	case cpuTime > (math.MaxInt64/2-usual)/oversubscription:
		return -1
	}
	return usual + oversubscription*cpuTime
}

// BeginCommand keeps a command whose processor time is limited apart from every
// other, of any user. The caller calls end when its command has ended.
func (c *Container) BeginCommand(limited bool) (end func(), err error) {
	switch {
	case limited && c.commands.TryLock():
		return c.commands.Unlock, nil
	case !limited && c.commands.TryRLock():
		return c.commands.RUnlock, nil
	}
	return nil, fmt.Errorf("%w: a command with cpu_time cannot overlap another in its container", wire.ErrUnenforceable)
}
