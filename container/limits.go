package container

import (
	"fmt"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// minCmdMemory is above where the kernel starts a command's peak: see [Result.MaxRSS].
const minCmdMemory = 16 << 20

// minStack leaves room for the arguments, which may take a quarter of it.
const minStack = 512 << 10

// ErrUnenforceable means that a limit of a [Cmd] cannot be enforced where it was to run.
var ErrUnenforceable = wire.ErrUnenforceable

// checkLimits refuses a limit under which a verdict would mislead.
func (c *Container) checkLimits(cmd Cmd) error {
	var reason string
	switch boundary := c.Boundary(); {
	case cmd.Memory > 0 && cmd.Memory < minCmdMemory:
		reason = fmt.Sprintf("memory %s: want at least %s", size(cmd.Memory), size(minCmdMemory))
	case boundary.Memory > 0 && cmd.Memory > boundary.Memory:
		reason = fmt.Sprintf("memory %s is above the container's %s: raise --memory", size(cmd.Memory), size(boundary.Memory))
	case cmd.Stack > 0 && cmd.Stack < minStack:
		reason = fmt.Sprintf("stack %s: want at least %s", size(cmd.Stack), size(minStack))
	case cmd.CPUTime <= 0:
		return nil
	case !boundary.Isolated:
		reason = "cpu_time needs a container's own counter, and this engine has no container"
	case boundary.GVisor:
		reason = "cpu_time needs a container's own counter, which gVisor does not show"
	case !c.isOwnUser(cmd.User):
		reason = "cpu_time is only for the container's own user"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnenforceable, reason)
}
