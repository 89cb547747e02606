package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBufferKeepsWhatACaptureDoesAndLeavesNothing(t *testing.T) {
	random, source := rand.New(rand.NewPCG(1, 2)), rand.NewChaCha8([32]byte{})
	for range 200 {
		dir, size := t.TempDir(), random.Int64N(200_000)
		budget := NewBudget(size, dir)
		s := budget.New()
		limit, keep := random.IntN(20_000)>>random.IntN(16), demux.Keep(random.IntN(3))
		buffers := []*Buffer{s.NewCapture(int64(limit), keep), s.NewCapture(int64(limit), keep)}
		captures := []*demux.Capture{demux.NewCapture(limit, keep), demux.NewCapture(limit, keep)}
		for range random.IntN(20) {
			i, piece := random.IntN(2), make([]byte, random.IntN(2*limit+2))
			_, _ = source.Read(piece)
			_, err := io.MultiWriter(buffers[i], captures[i]).Write(piece)
			must(t, err)
		}
		for i, b := range buffers {
			got, err := io.ReadAll(b.Reader())
			if must(t, err); !bytes.Equal(got, captures[i].Bytes()) || b.Dropped() != captures[i].Dropped() {
				t.Fatalf("limit %d, keep %v: kept %d and dropped %d, want %d", limit, keep, len(got), b.Dropped(), captures[i].Dropped())
			}
		}
		s.Close()
		if left, _ := os.ReadDir(dir); len(left) > 0 || !budget.held.TryAcquire(size/4) {
			t.Fatalf("memory or the files %v are left", left)
		}
	}
}

func TestDiscardedSpaceIsUsedAgain(t *testing.T) {
	s := NewBudget(8*maxBlock, t.TempDir()).New()
	defer s.Close()
	for range 3 {
		b, err := s.Hold(make([]byte, 3*maxBlock))
		if must(t, err); s.memory != maxBlock || s.fileSize != 2*maxBlock {
			t.Fatalf("%d bytes in memory and %d on disk", s.memory, s.fileSize)
		}
		b.Discard()
	}
}

func TestDiskErrorNamesNoPath(t *testing.T) {
	s := NewBudget(1, filepath.Join(t.TempDir(), "absent")).New()
	defer s.Close()
	if _, err := s.Hold([]byte("x")); !errors.Is(err, store.ErrFailed) || errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "absent") {
		t.Errorf("got %v", err)
	}
}

func TestReservationsWaitOnlyForOneAnother(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(1000, dir)
		first, err := budget.Reserve(t.Context(), 1<<40) // more than there is
		must(t, err)

		gaveUp, giveUp := context.WithCancel(t.Context())
		ended := make(chan error, 2)
		for _, ctx := range []context.Context{gaveUp, t.Context()} {
			go func() { _, err := budget.Reserve(ctx, 1<<40); ended <- err }()
			synctest.Wait()
		}
		s := budget.New()
		budget.Urgently(func() { _, err = s.Hold(make([]byte, 5000)) })
		must(t, err)
		s.Close()
		giveUp()
		if synctest.Wait(); len(ended) != 1 || !errors.Is(<-ended, context.Canceled) {
			t.Fatal("only the one that gave up should have returned")
		}

		first.Shrink(100)
		must(t, <-ended)
	})
}
