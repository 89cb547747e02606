package workspace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

func TestOnlyAStopSavesFilesThatWillNotHoldStill(t *testing.T) {
	play(t, inMemory, func(ctx context.Context, s *scene) {
		s.start(true)
		s.engine.with(s.id(), func(c *fakeContainer) { c.restless = true })
		s.fails(s.w.Checkpoint(ctx), wire.ErrRestless)
		_, err := s.w.Snapshot(ctx, "torn", false)
		s.fails(err, wire.ErrRestless)
		s.wantProcesses("1 running")

		s.must(s.w.Stop(ctx))
		s.wantFile(s.w, "newest")
	})
}

func TestFilesThatCannotBeKeptAreGivenUpOnlyOnRequest(t *testing.T) {
	tooMuch := func(ctx context.Context, s *scene) { s.must(write(ctx, s.w, "big", tooLarge)) }
	for _, c := range []struct {
		spoil func(context.Context, *scene)
		want  error
	}{
		{tooMuch, ErrLimit},
		{func(ctx context.Context, s *scene) { // and no slot is free
			tooMuch(ctx, s)
			_, err := startProcess(ctx, s.get("busy", Options{}), true)
			s.must(err)
		}, ErrLimit},
		{func(ctx context.Context, s *scene) {
			s.must(s.w.Stop(ctx))
			lists, err := filepath.Glob(filepath.Join(s.config.StateDir, "workspaces", "*", "save.json"))
			s.must(errors.Join(err, os.Truncate(lists[0], 10)))
		}, store.ErrSaveDamaged},
	} {
		play(t, onDisk, func(ctx context.Context, s *scene) {
			_, err := s.w.Snapshot(ctx, "good", false)
			s.must(errors.Join(err, write(ctx, s.w, "f", "spoiled")))
			c.spoil(ctx, s)
			_, err = s.w.Restore(ctx, "good", true)
			if s.fails(err, c.want); !strings.Contains(err.Error(), "--no-undo") {
				s.Errorf("%q names no way out", err)
			}
			_, err = s.w.Restore(ctx, "good", false)
			s.must(errors.Join(err, s.w.Stop(ctx)))
			if s.wantFile(s.w, "newest"); len(s.Snapshots()) != 1 {
				s.Errorf("the snapshots are %v", s.Snapshots())
			}
		})
	}
}

func TestLayersAreMergedAndSnapshotsKeepTheirs(t *testing.T) {
	play(t, inMemory, func(ctx context.Context, s *scene) {
		_, err := s.w.Snapshot(ctx, "first", false)
		s.must(err)
		for i := range 3 * mergeAbove {
			s.must(errors.Join(write(ctx, s.w, "f", fmt.Sprint(i)), s.w.Checkpoint(ctx)))
			synctest.Wait()
			if save, err := s.w.entry.ReadSave(); err != nil || len(save.Layers) > mergeAbove {
				s.Fatalf("after save %d there are %d layers: %v", i, len(save.Layers), err)
			}
		}
		s.must(s.w.Stop(ctx))
		s.wantFile(s.w, fmt.Sprint(3*mergeAbove-1))
		s.wantFile(s.get("copy", Options{From: "first"}), "newest")
	})
}

func TestMergesRewriteLittle(t *testing.T) {
	const base, saves = 1 << 30, 5000
	random := rand.New(rand.NewPCG(1, 0))
	save := store.Save{Size: base, Layers: []store.Layer{{Size: base}}}
	var added, rewritten int64
	for range saves { // each adds new files, so that no merge makes anything smaller
		size := 1 + random.Int64N(20_000)
		added, save.Size, save.Layers = added+size, save.Size+size, append(save.Layers, store.Layer{Size: size})
		if lowest, due := mergeFrom(save); due {
			merged := store.Save{Layers: save.Layers[lowest:]}.LayersSize()
			rewritten, save.Layers = rewritten+merged, append(save.Layers[:lowest], store.Layer{Size: merged})
		}
	}
	if len(save.Layers) > mergeAbove || save.Layers[0].Size != base || rewritten > 15*added {
		t.Errorf("%d layers on a base of %d; each byte was rewritten %d times", len(save.Layers), save.Layers[0].Size, rewritten/added)
	}
}
