package main

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/warmpool/warmpool/container"
)

func folder(ctx context.Context, b *bench) ([]line, error) {
	files := b.size(10_000, 200)
	source := filepath.Join(b.dir, "tree")
	sum, err := writeTree(source, files)
	if err != nil {
		return nil, err
	}
	lease, done, err := b.lease(ctx, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer done()
	id, err := b.sleeper(ctx)
	if err != nil {
		return nil, err
	}

	const sumAndClear = "cd " + workdir + " && cat */* | sha256sum && rm -r ./*"
	check := expect(fmt.Sprintf("%x  -\n", sum))
	times, err := interleave(b.size(3, 1),
		timed(1, func() error { return lease.CopyIn(ctx, workdir, source) }).
			then(func() error { return check(stdoutOf(lease.Exec(ctx, container.Shell(sumAndClear)))) }),
		timed(1, func() error {
			r, w := io.Pipe()
			defer r.Close()
			go func() { w.CloseWithError(pack(w, source)) }()
			return b.exec(ctx, id, r, io.Discard, "tar", "-x", "-C", workdir)
		}).then(func() error { return check(b.execOutput(ctx, id, "sh", "-c", sumAndClear)) }))
	if err != nil {
		return nil, err
	}
	return []line{slower(fmt.Sprintf("%d small files in as a folder", files), times[0], "`tar -x` over the exec API", times[1], atMost(1.5))}, nil
}

// writeTree writes files of 1 KiB, 100 to a folder, and returns the hash of their contents in order.
func writeTree(root string, files int) ([]byte, error) {
	sum := sha256.New()
	for i := range files {
		path, data := fmt.Sprintf("%s/%03d/%02d", root, i/100, i%100), noise[i:i+1024]
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return nil, err
		}
		sum.Write(data)
	}
	return sum.Sum(nil), nil
}

func pack(w io.Writer, dir string) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	archive := tar.NewWriter(buffer)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), buffer.Flush())
}
