package container

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// isOwnUser reports whether PID 1 can run a command for user.
func (t *Template) isOwnUser(user string) bool {
	if user == "" || user == t.info.Spec.User {
		return true
	}
	uid, gid, ok := numericUser(user)
	return ok && t.want.Isolated && uid == t.plan.UID && gid == t.plan.GID
}

// guestFor returns the guest that runs as user, and starts it if need be.
// PID 1 has no capability with which to change its own user.
func (c *Container) guestFor(ctx context.Context, user string) (*wire.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if client := c.others[user]; client != nil && client.Err() == nil {
		return client, nil
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	if !c.boundary.Isolated {
		return nil, errors.New("with no container, a command cannot have another user")
	}
	if engine := c.template.driver.Info(); engine.OneUser {
		return nil, fmt.Errorf("%w: the %s engine runs no command for another user", security.ErrRefused, engine.Name)
	}
	c.others[user] = nil // whatever happens next, the container is not reused

	ctx, cancel := context.WithTimeout(ctx, wire.StartTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	// HOME stays the engine's choice for that user, since the container's own
	// belongs to someone else.
	setup := c.template.setup
	setup.Reset, setup.Listen, setup.Env = false, nil, c.template.commandEnv(c.template.info.Spec)
	setup.EnvDefaults = maps.Clone(setup.EnvDefaults)
	setup.EnvDefaults["USER"] = userName(user)
	engineUser := user
	if uid, gid, ok := numericUser(user); ok {
		engineUser = fmt.Sprintf("%d:%d", uid, gid)
	}
	client, report, err := c.openGuest(ctx, engineUser, setup)
	if err != nil {
		return nil, err
	}
	if report.UID == wire.ConnectUID {
		client.Fail(errConnectUID)
		return nil, errConnectUID
	}
	context.AfterFunc(c.life, func() { client.Fail(context.Cause(c.life)) })
	c.others[user] = client
	return client, nil
}
