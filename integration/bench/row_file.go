package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/container"
)

// A mover carries one file into a container and out again.
type mover struct {
	in     func(io.Reader) error
	out    func(io.Writer) error
	remove func() error
}

func largeFile(ctx context.Context, b *bench) ([]line, error) {
	lease, done, err := b.lease(ctx, container.StorageDisk)
	if err != nil {
		return nil, err
	}
	defer done()
	id, err := b.sleeper(ctx, mount.Mount{Type: mount.TypeVolume, Target: diskDir})
	if err != nil {
		return nil, err
	}
	const path = diskDir + "/file"
	ours := mover{
		func(r io.Reader) error { return lease.WriteFrom(ctx, "file", r, 0o644) },
		func(w io.Writer) error { return lease.ReadTo(ctx, "file", w) },
		func() error { return lease.Remove(ctx, "file") },
	}
	cat := mover{
		func(r io.Reader) error { return b.exec(ctx, id, r, io.Discard, "sh", "-c", `exec cat >"$0"`, path) },
		func(w io.Writer) error { return b.exec(ctx, id, nil, w, "cat", path) },
		func() error { return b.exec(ctx, id, nil, io.Discard, "rm", path) },
	}

	size := b.size(256, 8)
	var in, out [2]samples
	turnOf := func(i int, m mover) turn {
		return func() (samples, error) {
			toContainer, toHost, err := m.roundTrip(size)
			in[i], out[i] = append(in[i], toContainer...), append(out[i], toHost...)
			return nil, err
		}
	}
	if _, err := interleave(b.size(3, 1), turnOf(0, ours), turnOf(1, cat)); err != nil {
		return nil, err
	}
	small, errSmall := ours.heapGrowth(size / 4)
	large, errLarge := ours.heapGrowth(size)
	if err := errors.Join(errSmall, errLarge); err != nil {
		return nil, err
	}
	work := fmt.Sprintf("a %d MiB file ", size)
	return []line{
		faster(work+"in", in[0], "`cat` over the exec API", in[1], atLeast(0.7)),
		faster(work+"out", out[0], "`cat` over the exec API", out[1], atLeast(0.7)),
		{
			work: work + "in and out: growth of the host's heap", ours: mebibytes(large),
			theirs: fmt.Sprintf("a %d MiB file: %s", size/4, mebibytes(small)),
			target: "≤ 4 MiB more", verdict: verdict(large <= small+4*mib),
		},
	}, nil
}

// noise is repeated to make a file, which so costs no memory and no disk reads.
var noise = func() []byte {
	block := make([]byte, mib)
	rand.Read(block)
	return block
}()

// roundTrip times both directions, and checks what comes back.
func (m mover) roundTrip(sizeMiB int) (in, out samples, err error) {
	received := crc32.NewIEEE()
	blocks := make([]io.Reader, sizeMiB)
	for i := range blocks {
		blocks[i] = bytes.NewReader(noise)
	}
	if in, err = timed(1, func() error { return m.in(fileLike{io.MultiReader(blocks...)}) })(); err != nil {
		return nil, nil, err
	}
	if out, err = timed(1, func() error { return m.out(received) })(); err != nil {
		return nil, nil, err
	}
	want := uint32(0)
	for range sizeMiB {
		want = crc32.Update(want, crc32.IEEETable, noise)
	}
	if received.Sum32() != want {
		return nil, nil, errors.New("the file came back changed")
	}
	return in, out, m.remove()
}

// heapGrowth returns by how many bytes a round trip raises the heap at its peak.
func (m mover) heapGrowth(sizeMiB int) (float64, error) {
	heap := func() float64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
	defer debug.SetGCPercent(debug.SetGCPercent(25)) // so that garbage counts for little
	runtime.GC()
	before := heap()
	peak, err := watch(time.Millisecond, func() error {
		_, _, err := m.roundTrip(sizeMiB)
		return err
	}, heap)
	return max(peak-before, 0), err
}

// fileLike hides WriteTo, so that each contender copies through its own buffer.
type fileLike struct{ io.Reader }
