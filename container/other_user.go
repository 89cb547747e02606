package container

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// isOwnUser reports whether PID 1 can run a command for user.
func (c *Container) isOwnUser(user string) bool {
	if b := c.sandbox().Blueprint(); user == "" || user == b.User || user == b.Plan.Entry.Name {
		return true
	}
	uid, gid, ok := numericUser(user)
	own := c.Boundary()
	return ok && own.Isolated && uid == own.UID && gid == own.GID
}

// callAs makes a call to the guest that runs as user.
func (c *Container) callAs(ctx context.Context, user string, req *wire.Request, ends wire.IO, limit time.Duration) (*wire.Reply, error) {
	if c.isOwnUser(user) {
		return c.sandbox().Call(ctx, req, ends, limit)
	}
	other := sandbox.User{ID: user, Name: userName(user)}
	if uid, gid, ok := numericUser(user); ok {
		other.ID = fmt.Sprintf("%d:%d", uid, gid)
	}
	return c.sandbox().CallAs(ctx, other, req, ends, limit)
}

// numericUser resolves the users that need no /etc/passwd.
func numericUser(user string) (uid, gid int, ok bool) {
	switch user {
	case "":
		uid, gid = sandbox.CallerIDs()
		return uid, gid, true
	case "root":
		return 0, 0, true
	}
	name, group, _ := strings.Cut(user, ":")
	u, uidErr := strconv.ParseUint(name, 10, 31)
	g, gidErr := strconv.ParseUint(cmp.Or(group, name), 10, 31)
	return int(u), int(g), uidErr == nil && gidErr == nil
}

// userName is the value of USER.
func userName(user string) string {
	switch uid, _, numeric := numericUser(user); {
	case !numeric:
		name, _, _ := strings.Cut(user, ":")
		return name
	case uid == 0:
		return "root"
	default:
		return "warmpool"
	}
}
