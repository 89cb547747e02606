package container

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/warmpool/warmpool/internal/archive"
	"github.com/warmpool/warmpool/internal/wire"
)

// errOtherEnd stops one end of a copy because the other has failed.
var errOtherEnd = errors.New("the other end of the copy failed")

// CopyIn copies the contents of the host's folder hostDir into dir, which it
// creates. Modes, times and links are kept; links are not followed. Files of the
// same name are replaced, and others stay.
func (c *Container) CopyIn(ctx context.Context, dir, hostDir string) error {
	return pipeline(func(w io.Writer) error {
		buffered := bufio.NewWriterSize(w, wire.ChunkSize)
		if err := archive.Pack(buffered, hostDir, archive.Options{}); err != nil {
			return err
		}
		return buffered.Flush()
	}, func(r io.Reader) error {
		return c.WriteTar(ctx, dir, r)
	})
}

// WriteTar unpacks a tar archive into dir, as CopyIn does a folder.
func (c *Container) WriteTar(ctx context.Context, dir string, r io.Reader) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpUnpack, Path: dir}, wire.IO{In: r})
	return err
}

// ReadTar writes the contents of dir to w as a tar archive. The container makes
// it, so unpack it as a hostile one; CopyOut does.
func (c *Container) ReadTar(ctx context.Context, dir string, w io.Writer) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpPack, Path: dir}, wire.IO{Stdout: w})
	return err
}

// CopyOut is the reverse of [Container.CopyIn]. Whatever the container holds,
// nothing outside hostDir is touched, and setuid and setgid bits are dropped.
// Links arrive as they are, and may point anywhere.
func (c *Container) CopyOut(ctx context.Context, dir, hostDir string) error {
	return pipeline(func(w io.Writer) error {
		return c.ReadTar(ctx, dir, w)
	}, func(r io.Reader) error {
		// A dir that is missing must not leave an empty hostDir.
		buffered := bufio.NewReader(r)
		if _, err := buffered.Peek(1); err != nil {
			return err
		}
		if err := archive.Unpack(hostDir, buffered, archive.Options{}); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, io.LimitReader(buffered, wire.ChunkSize)) // padding, then the end
		return err
	})
}

// pipeline runs both ends of a copy, and returns the error of the first to fail.
func pipeline(produce func(io.Writer) error, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(w)
		w.CloseWithError(err)
		produced <- err
	}()
	consumeErr := consume(r)
	r.CloseWithError(errOtherEnd)
	if err := <-produced; !errors.Is(err, errOtherEnd) {
		return cmp.Or(err, consumeErr)
	}
	return consumeErr
}
