package container

import (
	"context"
	"io"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// CopyIn copies the contents of the host's folder hostDir into dir, which it
// creates. Modes, times and links are kept; links are not followed. Files of the
// same name are replaced, and others stay. After an error, each file is either
// whole or as it was.
func (c *Container) CopyIn(ctx context.Context, dir, hostDir string) error {
	return archive.Send(hostDir, func(r io.Reader) error { return c.WriteTar(ctx, dir, r) })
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
	return archive.Receive(hostDir, func(w io.Writer) error { return c.ReadTar(ctx, dir, w) })
}
