package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// A stopped workspace has nothing on the engine, and no pull brings back an image
// that warmpool has built. So the engine is told which state folders to ask.

// markImage does that for a record's image, if it is such a one.
func (r *Registry) markImage(ctx context.Context, record store.Record) error {
	if !driver.IsBuilt(record.Image) {
		return nil
	}
	return r.pools.Engine(record.Pool).MarkUse(ctx, record.Image, driver.Owner{Machine: machine(), Folder: r.store.Path()})
}

// markImages is for a folder that may have been moved or copied here.
func (r *Registry) markImages(ctx context.Context) {
	records, _ := readRecords(r.store) // Load has read them
	marked := map[string]bool{}
	for _, record := range records {
		if !marked[record.Image] && !record.Temporary && r.markImage(ctx, record) == nil { // or else its next start does
			marked[record.Image] = true
		}
	}
}

func readRecords(s *store.Store) ([]store.Record, error) {
	workspaces, workspacesErr := s.List(store.Workspaces)
	snapshots, snapshotsErr := s.List(store.Snapshots)
	return slices.AppendSeq(slices.Collect(maps.Values(workspaces)), maps.Values(snapshots)), errors.Join(workspacesErr, snapshotsErr)
}

// PruneImages removes the built images that nothing uses. In doubt a state folder
// needs one: it may be on another machine, or have moved, unless it is among deleted.
func PruneImages(ctx context.Context, engine driver.Builder, deleted ...string) (removed int, err error) {
	return engine.PruneImages(ctx, func(tag string, by driver.Owner) bool {
		if by.Machine != machine() {
			return true
		} else if _, err := os.Stat(by.Folder); errors.Is(err, fs.ErrNotExist) {
			return !slices.ContainsFunc(deleted, func(dir string) bool { return store.Resolve(dir) == by.Folder })
		}
		s, err := store.OpenReadOnly(by.Folder)
		if err != nil {
			return true
		}
		defer s.Close()
		records, err := readRecords(s)
		return err != nil || slices.ContainsFunc(records, func(r store.Record) bool { return r.Image == tag })
	})
}
