package workspace

import (
	"context"
	"errors"
	"slices"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

const (
	// mergeAbove is the most layers that are left alone, and maxLayers the most that a save builds on.
	mergeAbove, maxLayers = 10, 64
	// maxMerges bounds those that run at once.
	maxMerges = 2
	// outdatedMargin is too little outdated content to merge for, however small the files.
	outdatedMargin = 8 << 20
)

// mergeFrom returns the lowest of the layers that are due to be merged into one.
//
// All are, once a third of what they hold is outdated. Otherwise only the top ones
// are, down to one that is much larger than those above it. So a byte is rewritten a
// few times at most, and snapshots go on sharing the large layers.
func mergeFrom(save store.Save) (lowest int, due bool) {
	layers := save.Layers
	if len(layers) > 1 && save.LayersSize() > save.Size*3/2+outdatedMargin {
		return 0, true
	} else if len(layers) <= mergeAbove {
		return 0, false
	}
	lowest = len(layers) - 1
	for above := layers[lowest].Size; lowest > 0 && (lowest >= mergeAbove || layers[lowest-1].Size <= 2*above); lowest-- {
		above += layers[lowest-1].Size
	}
	return lowest, true
}

// overgrown reports whether merges have failed to keep up with the saves.
func overgrown(save store.Save, limit int64) bool {
	return len(save.Layers) >= maxLayers || limit > 0 && save.LayersSize()/3 > limit
}

// mergeIfDue merges in the background, beside later saves. It needs w.changing.
func (w *Workspace) mergeIfDue(save store.Save) {
	if _, due := mergeFrom(save); !due || w.merging {
		return
	}
	w.merging = true
	w.registry.spawn(func() {
		ctx, r := w.registry.open, w.registry
		select {
		case r.merges <- struct{}{}:
			defer func() { <-r.merges }()
		case <-ctx.Done():
			return
		}
		if err := w.mergeLayers(ctx); err != nil && ctx.Err() == nil && !w.is(removed) {
			w.log.Warn().Err(err).Msg("the workspace's layers are not merged")
		}
	})
}

func (w *Workspace) mergeLayers(ctx context.Context) error {
	draft := w.registry.store.NewDraft()
	defer draft.Discard()
	var replaced []store.Layer
	files, err := w.entry.Open()
	if err == nil {
		if lowest, due := mergeFrom(files.Save); due {
			replaced, err = files.Layers[lowest:], draft.Add(files.From(ctx, lowest))
		}
		files.Close()
	}
	return w.change(ctx, func(context.Context) error {
		if w.merging = false; errors.Is(err, store.ErrSaveDamaged) {
			w.unreadable = true
		}
		if err != nil {
			return err
		}
		save, err := w.entry.ReadSave()
		if err != nil {
			return err
		}
		// They are gone if a restore or a whole save has come between.
		if at := indexOfRun(save.Layers, replaced); at >= 0 {
			save.Layers = slices.Concat(save.Layers[:at], draft.Layers, save.Layers[at+len(replaced):])
			draft.Save = save
			if err := w.entry.Commit(draft); err != nil {
				return err
			}
		}
		w.mergeIfDue(save)
		return nil
	})
}

// indexOfRun returns where layers has these. Only a merge takes some of a save's layers and leaves others.
func indexOfRun(layers, run []store.Layer) int {
	return slices.IndexFunc(layers, func(l store.Layer) bool { return len(run) > 0 && l.File == run[0].File })
}
