package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func TestAcquirePassesOverALostContainer(t *testing.T) {
	t.Parallel()
	for name, inject := range containerFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPool(t, pool.Config{MaxSize: 1})
			first := acquire(t, p)
			first.Release()
			check(t, inject(t.Context(), first.ID()))
			wantPrinted(t, acquire(t, p), "echo works", "works")
			awaitDestroyed(t, p, first.ID(), pool.CauseLost, 1)
		})
	}
}

func TestContainerLostUnderACommandIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	causes := map[string]string{"killed": "exited", "paused": "paused", "removed": "exited"}
	if onCluster {
		causes["removed"] = "deleted"
	}
	for name, inject := range containerFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lease := newLease(t, container.Spec{})
			ended := execSleeper(t.Context(), t, lease)
			check(t, inject(t.Context(), lease.ID()))
			err := <-ended
			wantErrorIs(t, "the command", err, container.ErrUnknownOutcome, container.ErrLost)
			wantErrorNaming(t, err, causes[name])

			_, err = lease.Exec(t.Context(), container.Command("true"))
			wantErrorIs(t, "the next command", err, container.ErrNotRun, container.ErrLost)
		})
	}
}

func TestLeaseOutlivesABrokenStream(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	lease := acquire(t, newPool(t, pool.Config{Engine: proxy.engine}))
	background := sh(t, lease, "echo kept > file; sleep 300 >/dev/null 2>&1 & echo $!")

	cmd := container.Shell("echo $$ > foreground; echo started; exec sleep 300")
	cmd.Stdout = onWrite(func([]byte) error {
		proxy.cut(false)
		return nil
	})
	_, err := lease.Exec(t.Context(), cmd)
	wantErrorIs(t, "the command", err, container.ErrUnknownOutcome)

	eventually(t, "the lease answers and the command is dead", func() bool {
		res, err := lease.Exec(t.Context(), container.Shell("test -s foreground && ! test -e /proc/$(cat foreground)"))
		return err == nil && res.Status == container.StatusOK
	})
	wantPrinted(t, lease, "kill -0 "+background+" && cat file", "kept")
}

// startSteps are parts of the requests that start a container, in their order.
var startSteps = map[string]string{"create": "/containers/create", "start": "/start HTTP", "exec": "/exec HTTP", "attach": "Upgrade: tcp"}

func TestAcquireCancelledDuringAStartKeepsItsSlotUsable(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	p := newPool(t, pool.Config{Engine: proxy.engine, MaxSize: 1})
	lease := acquire(t, p)
	for step, request := range startSteps {
		lease.Discard()
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		proxy.before(request, func() {
			cancel()
			<-returned // Acquire must not wait for the engine
		})
		_, err := p.Acquire(ctx)
		close(returned)
		wantErrorIs(t, "Acquire at "+step, err, context.Canceled)

		lease = acquire(t, p)
		if found := marked(t, markOf(p)); len(found) != 1 {
			t.Fatalf("%d containers after a cancellation at %s", len(found), step)
		}
	}
}

func TestANewContainerThatSaysNothingIsReplaced(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	config := testConfig(t, pool.Config{Engine: proxy.engine})
	template, err := container.Prepare(t.Context(), config.Engine, config.Spec, container.Options{})
	check(t, err)
	defer template.Close()

	proxy.silenced.Store(1)
	c, err := template.Start(t.Context())
	check(t, err)
	defer c.Close()
	if found := marked(t, config.Spec.Labels[testLabel]); len(found) != 1 {
		t.Errorf("%d containers, want the second alone", len(found))
	}

	proxy.silenced.Store(100)
	_, err = template.Start(t.Context())
	wantErrorNaming(t, err, "the guest did not answer")
}

func TestCancelledNewLeavesNothing(t *testing.T) {
	t.Parallel()
	for step, request := range startSteps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			proxy := newFaultProxy(t)
			config := testConfig(t, pool.Config{Engine: proxy.engine})
			if step == "create" {
				request = config.Spec.Labels[testLabel] // the container's, and not the image probe's
			}
			ctx, cancel := context.WithCancel(t.Context())
			proxy.before(request, cancel)
			p, err := pool.New(ctx, config)
			if err == nil {
				p.Close()
			}
			wantErrorIs(t, "New", err, context.Canceled)
		})
	}
}

func TestCloseDuringAStartEndsEveryCaller(t *testing.T) {
	t.Parallel()
	for step, request := range startSteps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			proxy := newFaultProxy(t)
			p := newPool(t, pool.Config{Engine: proxy.engine, MaxSize: 2})
			running := execSleeper(t.Context(), t, acquire(t, p))

			const callers = 3 // one starts a container, and the others wait for a slot
			starting, woken := make(chan struct{}), make(chan struct{})
			proxy.before(request, func() {
				close(starting)
				<-woken
			})
			failures := make(chan error, callers)
			for range callers {
				go func() {
					_, err := p.Acquire(t.Context())
					failures <- err
				}()
			}
			<-starting
			eventually(t, "all callers wait", func() bool { return p.Stats().Waiting == callers })

			closed := make(chan error)
			go func() { closed <- p.Close() }()
			for n := range callers {
				wantErrorIs(t, fmt.Sprint("caller ", n), <-failures, pool.ErrClosed)
			}
			close(woken)
			wantErrorIs(t, "the command", <-running, container.ErrUnknownOutcome, pool.ErrClosed)
			check(t, <-closed)
		})
	}
}

// Neither a paused container nor one that never started can end by itself.
func TestContainersStrandedByAnOutageAreRemovedAfterIt(t *testing.T) {
	t.Parallel()
	proxy := newFaultProxy(t)
	p := newPool(t, pool.Config{Engine: proxy.engine, MaxSize: 2})
	paused := acquire(t, p)
	check(t, engine.ContainerPause(t.Context(), paused.ID()))
	proxy.before(startSteps["start"], func() { proxy.cut(true) })
	if _, err := p.Acquire(t.Context()); !errors.Is(err, container.ErrUnavailable) {
		t.Fatalf("Acquire: %v", err)
	}
	paused.Discard()
	eventually(t, "the pool has given up on both", func() bool { return p.Stats().Size == 0 })
	if found := marked(t, markOf(p)); len(found) != 2 {
		t.Fatalf("%d containers are stranded, want 2", len(found))
	}

	proxy.cut(false)
	eventually(t, "the pool has a container again", func() bool { return p.Ping(t.Context()) == nil })
	if found := marked(t, markOf(p)); len(found) != 1 {
		t.Errorf("%d containers, want only the new one", len(found))
	}
}
