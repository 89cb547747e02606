package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

type leases struct {
	manager *pool.Manager
	lent    sync.Map // *leased by id
}

// NewLeases lends the containers of m's pools. A lease that its
// client forgets ends by [pool.Config.LeaseIdleTimeout].
func NewLeases(m *pool.Manager) api.Leases {
	return &leases{manager: m}
}

func (s *leases) Sandbox(id string) api.Sandbox {
	return sandbox{func() (target, error) { return s.find(id) }}
}

func (s *leases) find(id string) (*leased, error) {
	if l, ok := s.lent.Load(id); ok {
		return l.(*leased), nil
	}
	return nil, noLease(id)
}

func noLease(id string) error {
	return fmt.Errorf("lease %.80q: %w; it was released, has expired or lost its container", id, pool.ErrNotFound)
}

func (s *leases) Acquire(ctx context.Context, options api.LeaseOptions) (api.Lease, error) {
	s.forgetDead()
	p, err := poolOf(ctx, s.manager, options.Pool, options.Image)
	if err != nil {
		return api.Lease{}, notRun(err)
	}
	l, err := p.Acquire(ctx)
	if err != nil {
		return api.Lease{}, notRun(err)
	}
	id, info := rand.Text(), l.Info()
	s.lent.Store(id, &leased{Lease: l, user: info.Spec.User})
	idle := max(0, p.Config().LeaseIdleTimeout)
	return api.Lease{
		ID: id, Container: l.ID(), Workdir: info.Spec.Workdir, IdleTimeoutMS: idle.Milliseconds(),
		Entrypoint: info.Entrypoint, Cmd: info.Cmd, Healthcheck: info.Healthcheck,
	}, nil
}

// forgetDead keeps the table from outgrowing the pools.
func (s *leases) forgetDead() {
	for id, l := range s.lent.Range {
		if !l.(*leased).Alive() {
			_ = s.Release(id.(string)) // its client may have been first
		}
	}
}

func (s *leases) KeepAlive(ctx context.Context, id string) error {
	l, err := s.find(id)
	if err == nil {
		_, err = l.Boundary(ctx)
	}
	return err
}

func (s *leases) Release(id string) error {
	l, ok := s.lent.LoadAndDelete(id)
	if !ok {
		return noLease(id)
	}
	l.(*leased).Release()
	return nil
}

// leased makes a target of a lease.
type leased struct {
	*pool.Lease
	user  string // its pool's
	shell atomic.Pointer[container.ShellState]
}

func (l *leased) Notice() string { return "" }

func (l *leased) Shell() *container.ShellState {
	return cmp.Or(l.shell.Load(), new(container.ShellState))
}

func (l *leased) ExecShell(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	cmd.State = l.Shell()
	res, err := l.Exec(ctx, cmd)
	if res.State != nil {
		l.shell.Store(res.State)
	}
	return res, err
}

func (l *leased) Start(ctx context.Context, cmd container.Cmd) (container.Process, error) {
	p, err := l.Lease.Start(ctx, cmd)
	if errors.Is(err, container.ErrDirGone) && cmd.State != nil {
		l.shell.CompareAndSwap(cmd.State, &container.ShellState{Env: cmd.State.Env, Unset: cmd.State.Unset})
	}
	return p, err
}

// allowUser returns the [container.Cmd.User] for a client that asks for user. The
// user is the operator's choice, so a client may only step down from root. It may
// not in a workspace, where a save could not read what another user wrote.
func allowUser(ctx context.Context, t target, user string) (string, error) {
	l, isLease := t.(*leased)
	switch {
	case user == "", isLease && user == l.user:
		return "", nil
	case !isLease:
		return "", invalid(errors.New("user: a workspace has one user; take a lease"))
	}
	boundary, err := l.Boundary(ctx)
	if err == nil && boundary.UID != 0 {
		err = fmt.Errorf("%w: user %.80q: only a pool with --user root runs commands for other users", security.ErrRefused, user)
	}
	return user, err
}
