package workspace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
