package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
	"golang.org/x/sync/semaphore"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/security"
)

const (
	// shutdownGrace is how long Shutdown lets processes act on SIGTERM.
	shutdownGrace = 5 * time.Second
	// maxStarting bounds the containers that start at once. More would only
	// queue inside the engine, with their deadlines running.
	maxStarting, maxStartingOnACluster = 8, 64
)

// Pool lends out identical containers. It is safe for concurrent use.
type Pool struct {
	settings atomic.Pointer[settings] // stored under mu
	updating *semaphore.Weighted
	// These are set if a Manager owns the pool. A pointer to that would link workspaces into every program.
	updateInManager func(context.Context, Config) error
	managerRefusing *atomic.Bool

	// group decides who gets a container, and when one starts or is evicted. Only
	// then is containers asked, which therefore never waits and never starts one.
	group      *capacity.Group
	containers *puddle.Pool[*member]
	picking    sync.Mutex // held while idle containers are taken from containers
	starting   chan struct{}

	// open ends when the pool stops lending. That also ends the starts in progress.
	open        context.Context
	stopLending context.CancelFunc
	background  sync.WaitGroup
	wake        chan struct{} // asks maintain to look at the pool
	close       func() error

	// mu is never held across a call to a container or a lease. It comes before the group's lock.
	mu          sync.Mutex
	generations map[*generation]struct{}
	maintained  chan struct{} // if WaitReady has set it, maintain closes it after its next look
	acquiring   int           // callers who wait for a container
	members     map[*member]struct{}
	leases      map[*Lease]struct{}
	drained     chan struct{} // closed when the pool no longer lends and has no lease out
	failures    int           // starts that failed in a row
	retryAt     time.Time     // no refill starts before this
	restoring   int           // workspaces that are being given one of its containers
	unswept     bool          // a removal has failed since the last prune
	sweepDue    bool          // and a container has started since, so the engine is back
	removeErr   error         // the first failure to remove a container while closing
	stats       Stats

	// users counts the callers in Acquire, the leases, and the workspaces that run
	// in its containers. A Manager may forget a pool on demand that has none.
	users     int
	usedAt    time.Time
	successor func(context.Context) (*Pool, error) // set once it is forgotten or retired
}

// New returns a pool once its first container is running and has the boundary
// that was asked for; [Pool.WaitReady] waits for the others. ctx covers only this call.
// Call [Pool.Close] when done.
func New(ctx context.Context, config Config) (*Pool, error) {
	p, err := prepare(ctx, config)
	if err != nil {
		return nil, err
	}
	p.join(capacity.New(0, nil))
	if err := p.warmUp(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.startMaintenance()
	return p, nil
}

// prepare returns a pool that has no container yet, and must join a queue.
func prepare(ctx context.Context, config Config) (*Pool, error) {
	s, err := newSettings(ctx, config)
	if err != nil {
		return nil, err
	}
	template := s.template
	starts := maxStarting
	if template.Info().Cluster {
		starts = maxStartingOnACluster
	}
	p := &Pool{
		updating: semaphore.NewWeighted(1), generations: map[*generation]struct{}{s.generation: {}},
		starting: make(chan struct{}, starts), wake: make(chan struct{}, 1), drained: make(chan struct{}),
		members: map[*member]struct{}{}, leases: map[*Lease]struct{}{},
		stats: Stats{Destroyed: map[Cause]int64{}}, usedAt: time.Now(),
	}
	p.settings.Store(s)
	p.open, p.stopLending = context.WithCancel(context.Background())
	p.close = sync.OnceValue(p.closeNow)
	p.containers, err = puddle.NewPool(&puddle.Config[*member]{Constructor: p.startMember, Destructor: p.remove, MaxSize: math.MaxInt32})
	if err != nil {
		return nil, errors.Join(err, template.Close())
	}
	return p, nil
}

func (p *Pool) join(queue *capacity.Queue) {
	p.group = queue.NewGroup(p.current().MaxSize, capacity.Hooks{
		Start: func() { p.background.Go(func() { _ = p.start() }) }, // the group passes the error on
		Evict: func() { p.background.Go(p.evict) },
	})
}

// warmUp starts the first container, unless that has been done.
func (p *Pool) warmUp(ctx context.Context) error {
	if p.measured().template != nil {
		return nil
	}
	r, err := p.acquire(ctx, p.current().AcquireTimeout)
	if err == nil {
		p.park(r)
	}
	return err
}

// Config returns the pool's configuration, with its defaults filled in; those of
// its Spec are in [Pool.Info]. Its maps and slices must not be changed.
func (p *Pool) Config() Config { return p.current().Config }

// Info describes the engine and the image.
func (p *Pool) Info() container.Info { return p.current().template.Info() }

// Boundary returns what was measured inside the first container. Every later
// one is measured too, and held to the same Spec.
func (p *Pool) Boundary() security.Boundary { return p.measured().boundary }

// Gaps returns the parts of the boundary that are missing, and that
// [container.Spec.AllowMissing] waived.
func (p *Pool) Gaps() []security.Gap { return p.measured().gaps }

// Run runs one command in a clean container: Acquire, [Lease.Exec], Release. An
// error from Acquire also matches [container.ErrNotRun].
func (p *Pool) Run(ctx context.Context, cmd container.Cmd) (container.Result, error) {
	lease, err := p.Acquire(ctx)
	if err != nil {
		return container.Result{}, fmt.Errorf("%w: %w", container.ErrNotRun, err)
	}
	defer lease.Release()
	cmd.Last = true
	return lease.Exec(ctx, cmd)
}

// Shutdown stops lending, and waits until every lease is released or ctx ends.
// The processes of the leases that are still out then get SIGTERM and five
// seconds to exit. It then closes the pool, and returns ctx's error if it had
// to end a lease.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.drain()
	return errors.Join(p.awaitLeases(ctx), p.Close())
}

// awaitLeases follows drain. It returns ctx's error if it has sent SIGTERM.
func (p *Pool) awaitLeases(ctx context.Context) error {
	select {
	case <-p.drained:
	case <-ctx.Done():
	}
	leases := p.leasesOut()
	if len(leases) == 0 {
		return nil
	}
	var graces sync.WaitGroup
	for _, lease := range leases {
		graces.Go(func() { lease.terminate(shutdownGrace) })
	}
	graces.Wait()
	return ctx.Err()
}

// Close ends every lease and wakes every waiting caller with [ErrClosed], and
// returns once the containers are removed. It can be repeated.
func (p *Pool) Close() error { return p.close() }

func (p *Pool) closeNow() error {
	p.drain()
	for _, lease := range p.leasesOut() {
		lease.destroy(ErrClosed, CauseClosed)
	}
	p.background.Wait()
	p.containers.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.removeErr, p.closeGenerations())
}

// drain stops lending. It holds mu, so no lease is registered afterwards.
func (p *Pool) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainLocked()
}

func (p *Pool) drainLocked() {
	if p.open.Err() == nil && len(p.leases) == 0 {
		close(p.drained)
	}
	if p.group != nil {
		p.group.Close(ErrClosed)
	}
	p.stopLending()
}

func (p *Pool) leasesOut() []*Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	leases := make([]*Lease, 0, len(p.leases))
	for lease := range p.leases {
		leases = append(leases, lease)
	}
	return leases
}
