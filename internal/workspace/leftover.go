package workspace

import (
	"context"
	"slices"
	"time"

	"github.com/warmpool/warmpool/internal/capacity"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

const (
	// removalWait is how long a caller waits for the engine. The removal goes on without them.
	removalWait = 30 * time.Second
	// removalTimeout bounds one attempt, which for a large volume takes minutes.
	removalTimeout = 30 * time.Minute
)

func addLeftover(r *store.Record, held store.Holding) {
	dropLeftover(r, held)
	r.Leftovers = append(r.Leftovers, held)
}

func dropLeftover(r *store.Record, held store.Holding) {
	r.Leftovers = slices.DeleteFunc(slices.Clone(r.Leftovers), func(other store.Holding) bool { return other.Container == held.Container })
}

// discard removes a leftover in the background. c and slot are its own, or nil.
// The channel is closed after the first attempt.
func (w *Workspace) discard(held store.Holding, c Container, slot *capacity.Slot) <-chan struct{} {
	engine := w.engine()
	return w.registry.retryRemoval(w.name, func(ctx context.Context) error {
		if err := removeHolding(ctx, engine, held, c, slot); err != nil {
			return err
		}
		_ = w.update(func(r *store.Record) { dropLeftover(r, held) }) // or else the next process finds it gone
		return nil
	})
}

// purge is discard for all that a removed workspace had, and then for its record.
func (r *Registry) purge(tombstone store.Entry, record store.Record, c Container, slots ...*capacity.Slot) <-chan struct{} {
	engine := r.pools.Engine(record.Pool)
	return r.retryRemoval(record.Name, func(ctx context.Context) error {
		for _, held := range record.Leftovers {
			if err := removeHolding(ctx, engine, held, nil); err != nil {
				return err
			}
		}
		if err := removeHolding(ctx, engine, record.Holding, c, slots...); err != nil {
			return err
		}
		return tombstone.Delete()
	})
}

// removeHolding frees the slots as soon as the container is gone.
func removeHolding(ctx context.Context, engine Engine, held store.Holding, c Container, slots ...*capacity.Slot) (err error) {
	if c != nil {
		err = c.Remove(ctx)
	} else if held.Container != "" {
		err = engine.Remove(ctx, held.Container)
	}
	if err != nil {
		return err
	}
	for _, slot := range slots {
		slot.Release()
	}
	if held.Claim.Container == "" {
		return nil
	}
	return engine.Release(ctx, held.Claim)
}

// retryRemoval calls remove until it succeeds, and once more when the registry
// closes. What is left then is in a record, for the next process.
func (r *Registry) retryRemoval(name string, remove func(context.Context) error) <-chan struct{} {
	tried := make(chan struct{})
	r.removals.Go(func() {
		for failures := 0; ; failures++ {
			last := r.open.Err() != nil
			ctx, cancel := context.WithTimeout(r.removing, removalTimeout)
			err := remove(ctx)
			if cancel(); failures == 0 {
				close(tried)
			}
			if err != nil && (failures == 0 || last) {
				r.config.Logger.Warn().Str("workspace", name).Err(err).Msg("a container or its volumes are not removed yet")
			}
			if err == nil || last {
				return
			}
			select {
			case <-time.After(backoff(failures, maxReconnectWait)):
			case <-r.open.Done():
			}
		}
	})
	return tried
}

// awaitRemoval lets a call that has taken effect return with the engine tidy, as a rule.
func awaitRemoval(ctx context.Context, tried <-chan struct{}) {
	if tried == nil {
		return
	}
	select {
	case <-tried:
	case <-ctx.Done():
	case <-time.After(removalWait):
	}
}
