package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// ErrConnectUID refuses the one uid that no command may have.
var ErrConnectUID = fmt.Errorf("uid %d is reserved for warmpool's own stream", wire.ConnectUID)

// CallerIDs returns the ids of the default user: this process's own, unless it is root.
func CallerIDs() (uid, gid int) {
	if uid = os.Getuid(); uid > 0 { // it is -1 on Windows
		return uid, os.Getgid()
	}
	return 1000, 1000
}

// User is another user than the container's own.
type User struct {
	ID   string // as the engine takes it
	Name string // the value of USER
}

// CallAs is Call to a guest that runs as user.
func (c *Container) CallAs(ctx context.Context, user User, req *wire.Request, ends wire.IO, limit time.Duration) (*wire.Reply, error) {
	client, err := c.guestFor(ctx, user)
	if err != nil {
		return nil, &wire.NotSentError{Err: fmt.Errorf("user %q: %w", user.ID, err)}
	}
	reply, err := c.callOn(ctx, client, req, ends, limit)
	if cause := client.Err(); cause != nil && reply == nil {
		c.end(cause) // nothing else can end that user's processes
	}
	return reply, err
}

// guestFor returns the guest that runs as user, and starts it if need be.
// PID 1 has no capability with which to change its own user.
func (c *Container) guestFor(ctx context.Context, user User) (*wire.Client, error) {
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
	setup := c.blueprint.Setup
	setup.Reset, setup.Listen, setup.Preload, setup.Env = false, nil, nil, c.blueprint.CommandEnv
	setup.Seeds = nil
	setup.EnvDefaults = maps.Clone(setup.EnvDefaults)
	setup.EnvDefaults["USER"] = user.Name
	client, report, err := c.openGuest(ctx, user.ID, setup)
	if err != nil {
		return nil, err
	}
	if report.UID == wire.ConnectUID {
		client.Fail(ErrConnectUID)
		return nil, ErrConnectUID
	}
	go func() {
		select {
		case <-c.life.Done():
			client.Fail(context.Cause(c.life))
		case <-client.Done():
			if client.Abandoned() { // as in CallAs, but that caller has gone
				c.end(client.Err())
			}
		}
	}()
	c.others[user] = client
	return client, nil
}
