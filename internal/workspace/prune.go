package workspace

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// Prune removes from an engine the temporary workspaces whose process has died, and
// the orphans of the given state folders: workspaces that their folder no longer
// knows. It counts the other orphans by folder, and leaves them: a folder that
// seems deleted may have been moved, or not be mounted here.
func Prune(ctx context.Context, engine driver.Claimer, deleted ...string) (removed int, orphans map[string]int, err error) {
	claims, err := engine.Claims(ctx)
	for _, c := range claims {
		if c.Machine != machine() {
			continue
		}
		orphan := isOrphan(c)
		asked := slices.ContainsFunc(deleted, func(dir string) bool { return store.Resolve(dir) == c.Folder })
		if orphan && asked || c.Temporary && store.Unused(c.Folder, c.Workspace) {
			if releaseErr := engine.Release(ctx, c.Claim); releaseErr == nil {
				removed++
			} else {
				err = errors.Join(err, releaseErr)
			}
		} else if orphan {
			if orphans == nil {
				orphans = map[string]int{}
			}
			orphans[c.Folder]++
		}
	}
	return removed, orphans, err
}

// isOrphan is safe beside a process that has the folder, which records a claim
// before it makes it. In doubt it is false.
func isOrphan(c driver.Claimed) bool {
	record, err := store.Peek(c.Folder, c.Workspace)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return !slices.ContainsFunc(append(record.Leftovers, record.Holding), func(held store.Holding) bool { return held.Claim.Container == c.Container })
}
