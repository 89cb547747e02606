package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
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
	config   Config
	template *container.Template
	sandbox  *sandbox.Template
	boundary security.Boundary
	gaps     []security.Gap

	// slots holds the containers, bounds their number and queues the callers.
	slots    *puddle.Pool[*member]
	starting chan struct{}
	room     *room // its Manager's, or nil

	// open ends when the pool stops lending. That also ends the creations in progress.
	open        context.Context
	stopLending context.CancelFunc
	background  sync.WaitGroup
	wake        chan struct{} // asks the keeper to look at the pool
	close       func() error

	// mu is never held across a call to a container or a lease.
	mu        sync.Mutex
	members   map[*member]struct{}
	leases    map[*Lease]struct{}
	drained   chan struct{} // closed when the pool no longer lends and has no lease out
	refills   int           // creations for MinIdle in progress
	failures  int           // creations that failed in a row
	retryAt   time.Time     // no refill starts before this
	unswept   bool          // a removal has failed since the last prune
	sweepDue  bool          // and a container has started since, so the engine is back
	removeErr error         // the first failure to remove a container while closing
	stats     Stats
}

// New returns a pool once its first container is running and has the boundary
// that was asked for. ctx covers only that; call [Pool.Close] when done.
func New(ctx context.Context, config Config) (*Pool, error) {
	p, err := prepare(ctx, config)
	if err != nil {
		return nil, err
	}
	return p.started(ctx)
}

// prepare returns a pool that has no container yet.
func prepare(ctx context.Context, config Config) (*Pool, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	template, err := container.Prepare(ctx, config.Engine, config.Spec, container.Options{Policy: config.Policy, OnPull: config.OnPull, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	if config.MaxSize == 0 {
		config.MaxSize = defaultMaxSize(template.Info(), config.MinIdle)
	}

	starts := maxStarting
	if template.Info().Cluster {
		starts = maxStartingOnACluster
	}
	p := &Pool{
		config: config, template: template,
		starting: make(chan struct{}, starts), wake: make(chan struct{}, 1), drained: make(chan struct{}),
		members: map[*member]struct{}{}, leases: map[*Lease]struct{}{},
		stats: Stats{Destroyed: map[Cause]int64{}},
	}
	p.open, p.stopLending = context.WithCancel(context.Background())
	p.close = sync.OnceValue(p.closeNow)
	size := int32(math.MaxInt32)
	if config.MaxSize > 0 {
		size = int32(min(config.MaxSize, math.MaxInt32))
	}
	p.slots, err = puddle.NewPool(&puddle.Config[*member]{Constructor: p.create, Destructor: p.remove, MaxSize: size})
	if err != nil {
		return nil, errors.Join(err, template.Close())
	}
	return p, nil
}

// started returns p ready to lend, or closes it.
func (p *Pool) started(ctx context.Context) (*Pool, error) {
	if err := p.warmUp(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.startKeeper()
	return p, nil
}

func (p *Pool) startKeeper() {
	p.background.Go(p.keep)
	p.background.Go(p.prune)
}

func (p *Pool) warmUp(ctx context.Context) error {
	if err := p.slots.CreateResource(ctx); err != nil {
		return err
	}
	first := p.slots.AcquireAllIdle()[0]
	defer first.ReleaseUnused()
	p.sandbox = (*sandbox.Container)(first.Value().Container).Template()
	p.boundary, p.gaps = first.Value().Boundary(), first.Value().Gaps()
	if !p.boundary.Isolated {
		p.config.Logger.Warn().Str("engine", p.Info().Engine).Msg("this engine isolates nothing: commands run on this machine, as you, with no limits")
	}
	for _, gap := range p.gaps {
		p.config.Logger.Warn().Str("gap", gap.Name).Str("want", gap.Want).Str("got", gap.Got).Msg("part of the boundary is missing, and waived")
	}
	return nil
}

// prune removes what dead hosts left on the engine.
func (p *Pool) prune() {
	ctx, cancel := context.WithTimeout(p.open, time.Minute)
	defer cancel()
	pruned, err := p.template.Prune(ctx)
	if pruned != (container.Pruned{}) || err != nil && p.open.Err() == nil {
		p.config.Logger.Info().Err(err).Int("containers", pruned.Containers).Int("volumes", pruned.Volumes).Msg("pruned leftovers")
	}
}

// Info describes the engine and the image.
func (p *Pool) Info() container.Info { return p.template.Info() }

// Boundary returns what was measured inside the first container. Every later
// one is measured too, and held to the same Spec.
func (p *Pool) Boundary() security.Boundary { return p.boundary }

// Gaps returns the parts of the boundary that are missing, and that
// [container.Spec.AllowMissing] waived.
func (p *Pool) Gaps() []security.Gap { return p.gaps }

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

// Ping reports whether the pool can serve, for a readiness probe. It asks one
// running container, lent or not, so a pool that is merely busy is ready. If
// there is none, it starts one.
func (p *Pool) Ping(ctx context.Context) error {
	if p.open.Err() != nil {
		return ErrClosed
	}
	if m := p.anyMember(); m != nil && (m.Ping(ctx) == nil || ctx.Err() != nil) {
		return ctx.Err()
	}
	slot, err := p.acquire(ctx)
	if err == nil {
		p.park(slot)
	}
	return err
}

func (p *Pool) anyMember() *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	for m := range p.members {
		if m.Err() == nil {
			return m
		}
	}
	return nil
}

// Shutdown stops lending, and waits until every lease is released or ctx ends.
// The processes of the leases that are still out then get SIGTERM and five
// seconds to exit. It then closes the pool, and returns ctx's error if it had
// to end a lease.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.drain()
	select {
	case <-p.drained:
		return p.Close()
	case <-ctx.Done():
	}
	leases := p.leasesOut()
	if len(leases) == 0 {
		return p.Close()
	}
	var graces sync.WaitGroup
	for _, lease := range leases {
		graces.Go(func() { lease.terminate(shutdownGrace) })
	}
	graces.Wait()
	return errors.Join(ctx.Err(), p.Close())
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
	p.slots.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.removeErr, p.template.Close())
}

// drain stops lending. It holds mu, so no lease is registered afterwards.
func (p *Pool) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() == nil && len(p.leases) == 0 {
		close(p.drained)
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
