package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace"
)

// Pruned says what [Prune] removed, and what it left.
type Pruned struct {
	container.Pruned
	// Workspaces counts those whose containers and volumes were removed.
	Workspaces int
	// Orphans counts, by the path of their state folder, the workspaces that are
	// still on the engine although that folder no longer knows them.
	Orphans map[string]int
}

// Prune is [container.Prune], and also removes the temporary workspaces of
// processes that have died. It spares every other workspace, unless that belonged to
// one of the given state folders, on this machine, and has been deleted from it.
func Prune(ctx context.Context, engine container.Engine, deletedStateDirs ...string) (Pruned, error) {
	d, err := engine.Open(ctx)
	if err != nil {
		return Pruned{}, err
	}
	defer d.Close()
	return prune(ctx, d, deletedStateDirs)
}

// PruneImages removes the images of [container.Spec.Dockerfile] and [container.Spec.Setup] that
// no pool, workspace or snapshot has. A state folder that seems deleted may have moved, so its
// images stay unless it is named.
func PruneImages(ctx context.Context, engine container.Engine, deletedStateDirs ...string) (removed int, err error) {
	d, err := engine.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer d.Close()
	builder, ok := d.(driver.Builder)
	if !ok {
		return 0, fmt.Errorf("%w: the %s engine builds no images", ErrInvalid, d.Info().Name)
	}
	return workspace.PruneImages(ctx, builder, deletedStateDirs...)
}

func prune(ctx context.Context, d driver.Driver, deleted []string) (pruned Pruned, err error) {
	if claimer, ok := d.(driver.Claimer); ok {
		pruned.Workspaces, pruned.Orphans, err = workspace.Prune(ctx, claimer, deleted...)
	} else if len(deleted) > 0 {
		return pruned, fmt.Errorf("%w: the %s engine does not record which state folder a container belongs to: remove them by their labels",
			ErrInvalid, d.Info().Name)
	}
	leftovers, pruneErr := d.Prune(ctx)
	pruned.Pruned = container.Pruned(leftovers)
	return pruned, errors.Join(err, pruneErr)
}

// prune removes what dead hosts left on the engine.
func (p *Pool) prune() {
	ctx, cancel := context.WithTimeout(p.open, time.Minute)
	defer cancel()
	var pruned Pruned
	err := p.withTemplate(func(t *sandbox.Template) (err error) {
		pruned, err = prune(ctx, t.Driver(), nil)
		return err
	})
	if pruned.Containers+pruned.Volumes+pruned.Workspaces > 0 || err != nil && p.open.Err() == nil {
		p.current().Logger.Info().Err(err).Int("containers", pruned.Containers).Int("volumes", pruned.Volumes).
			Int("workspaces", pruned.Workspaces).Msg("pruned leftovers")
	}
}
