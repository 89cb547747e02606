package pool

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// Shutdown refuses new calls with [ErrClosed], and waits until every lease is released
// and every call in a workspace has ended, or ctx ends. What still runs then is ended
// as by [Pool.Shutdown] and [Manager.Close]. It closes the manager in either case,
// and returns ctx's error if it had to end anything.
//
// Background processes are not waited for, since they outlast the manager. Nor is a
// call that only watches one: Output and Wait end with the manager.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.refuse()
	callsErr := m.awaitCalls(ctx)
	pools := m.drain()
	errs := make([]error, len(pools))
	var waits sync.WaitGroup
	for i, p := range pools {
		waits.Go(func() { errs[i] = p.awaitLeases(ctx) })
	}
	waits.Wait()
	return errors.Join(cmp.Or(callsErr, cmp.Or(errs...)), m.Close())
}

// drain stops all lending, and returns the pools.
func (m *Manager) drain() []*Pool {
	m.refuse()
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	_ = m.updating.Acquire(context.Background(), 1) // an update ends with m.open
	m.updating.Release(1)
	m.background.Wait()

	pools := slices.Collect(maps.Values(m.Pools()))
	m.mu.Lock()
	defer m.mu.Unlock()
	pools = slices.AppendSeq(pools, maps.Keys(m.retired))
	for _, p := range pools {
		p.drain()
	}
	return pools
}

// Close saves every running workspace and closes the pools. Calls in progress are ended,
// so prefer [Manager.Shutdown]. The workspaces' containers go on, with their background
// processes, for the next Manager to reconnect to; [Workspace.Stop] is what ends one.
// Close can be repeated.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) closeNow() error {
	pools := m.drain()
	if m.queue != nil {
		m.queue.Close(ErrClosed)
	}

	errs := make([]error, len(pools)+1)
	if m.registry != nil {
		errs[len(pools)] = m.registry.Close() // first, since it reaches the engine through the pools
	}
	var closing sync.WaitGroup
	for i, p := range pools {
		closing.Go(func() { errs[i] = p.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}

// count makes a call in a workspace, which Shutdown waits for.
func (m *Manager) count(call func() error) error {
	m.mu.Lock()
	if m.refusing.Load() {
		m.mu.Unlock()
		return ErrClosed
	}
	m.calls++
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.calls--; m.calls == 0 && m.refusing.Load() {
			close(m.callsEnded)
		}
	}()
	return call()
}

// counted is count for a call with a value.
func counted[T any](m *Manager, call func() (T, error)) (value T, err error) {
	err = m.count(func() error {
		value, err = call()
		return err
	})
	return value, err
}

// refuse turns new calls and leases away. A workspace whose call has begun still gets a container.
func (m *Manager) refuse() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.refusing.Swap(true) && m.calls == 0 {
		close(m.callsEnded)
	}
}

func (m *Manager) awaitCalls(ctx context.Context) error {
	select {
	case <-m.callsEnded:
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls > 0 {
		return ctx.Err()
	}
	return nil
}
