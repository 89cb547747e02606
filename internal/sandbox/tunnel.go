package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/warmpool/warmpool/internal/sandbox/egress"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// maxTunnels bounds a container's connections. Further ones wait.
const maxTunnels = 128

// tunnels carries the connections that jobs make to the guest's ports. Only the
// host can open a stream, so it always has one call waiting for the next.
type tunnels struct {
	gate  egress.Gate
	slots chan struct{}

	mu sync.Mutex
	// lease ends at each reset, and the connections made until then with it.
	lease    context.Context
	endLease context.CancelFunc
}

func (c *Container) startTunnels() {
	if len(c.blueprint.Setup.Listen) == 0 {
		return
	}
	c.tunnels = &tunnels{slots: make(chan struct{}, maxTunnels), gate: c.blueprint.Gate}
	c.tunnels.gate.Logger = c.template.logger.With().Str("container", c.id).Logger()
	c.tunnels.renew(c.life)
	c.supervisor.Go(c.acceptTunnels)
}

// renew ends the connections that there are.
func (t *tunnels) renew(life context.Context) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.endLease != nil {
		t.endLease()
	}
	t.lease, t.endLease = context.WithCancel(life)
}

func (c *Container) acceptTunnels() {
	for t := c.tunnels; ; {
		select {
		case t.slots <- struct{}{}:
		case <-c.life.Done():
			return
		}
		l, accepted := c.link.Load(), make(chan bool, 1)
		c.supervisor.Go(func() {
			defer func() { <-t.slots }()
			t.carry(l.client, accepted)
		})
		if <-accepted {
			continue
		}
		select {
		case <-l.replaced:
		case <-c.life.Done():
			return
		}
	}
}

// carry waits for one connection, reports whether it came, and serves it. The
// call is not tracked, since it is always there.
func (t *tunnels) carry(client *wire.Client, accepted chan<- bool) {
	ctx, cancel := context.WithCancel(context.Background())
	near, far := egress.Pipe()
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cancel()
	context.AfterFunc(ctx, near.Abort)

	begun, unhook := false, func() bool { return false }
	signals := writerFunc(func(signal []byte) {
		if begun || len(signal) != 2 {
			_ = near.CloseWrite() // never fails
			return
		}
		begun = true
		accepted <- true
		t.mu.Lock()
		unhook = context.AfterFunc(t.lease, cancel)
		t.mu.Unlock()
		port := binary.BigEndian.Uint16(signal)
		serving.Go(func() {
			switch port {
			case egress.ProxyPort:
				t.gate.ServeProxy(ctx, far)
			case egress.UpstreamPort:
				t.gate.ServeUpstreams(ctx, far)
			default:
				t.gate.ServePort(ctx, far, port)
			}
		})
	})
	// The rest of a request that the proxy has refused is dropped: to end the call
	// would also drop the refusal, which the job has not read yet.
	sent := writerFunc(func(p []byte) {
		if !begun {
			return
		}
		if _, err := near.Write(p); errors.Is(err, egress.ErrAborted) {
			cancel()
		}
	})
	reply, _ := client.Call(ctx, &wire.Request{Op: wire.OpTunnel}, wire.IO{In: near, Stdout: sent, Stderr: signals}, 0)
	if !begun {
		accepted <- false
		return
	}
	if reply != nil && reply.Err == nil {
		near.Close()
		serving.Wait() // the job's last bytes may still be on their way
	}
	unhook()
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
