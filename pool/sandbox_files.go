package pool

import (
	"context"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/fileview"
)

// ReadFile returns a file of up to [container.MaxReadFile] bytes. See
// [container.Container.ReadFile] for what all file operations have in common.
func (c calls) ReadFile(ctx context.Context, name string) ([]byte, error) {
	data, err := ask(ctx, c, func(ctx context.Context, on *container.Container) ([]byte, error) { return on.ReadFile(ctx, name) })
	return data, pathError("read", name, err)
}

// ReadTo copies a file of any size to w.
func (c calls) ReadTo(ctx context.Context, name string, w io.Writer) error {
	return c.fileCall(ctx, "read", name, func(ctx context.Context, on *container.Container) error { return on.ReadTo(ctx, name, w) })
}

// ReadRange copies a part of a file to w. See [container.Container.ReadRange].
func (c calls) ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) (fs.FileInfo, error) {
	info, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (fs.FileInfo, error) {
		return on.ReadRange(ctx, name, offset, length, w)
	})
	return info, pathError("readrange", name, err)
}

// WriteFile creates or replaces a file, and creates its parents.
// See [container.Container.WriteFile].
func (c calls) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return c.fileCall(ctx, "write", name, func(ctx context.Context, on *container.Container) error { return on.WriteFile(ctx, name, data, perm) })
}

// WriteFrom is like WriteFile with the contents of r, of any size.
func (c calls) WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error {
	return c.fileCall(ctx, "write", name, func(ctx context.Context, on *container.Container) error { return on.WriteFrom(ctx, name, r, perm) })
}

// Stat describes a file.
func (c calls) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (fs.FileInfo, error) { return on.Stat(ctx, name) })
	return info, pathError("stat", name, err)
}

// Lstat is Stat, but describes a symbolic link and not what it leads to.
func (c calls) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (fs.FileInfo, error) { return on.Lstat(ctx, name) })
	return info, pathError("lstat", name, err)
}

// ReadLink returns the target of a symbolic link.
func (c calls) ReadLink(ctx context.Context, name string) (string, error) {
	target, err := ask(ctx, c, func(ctx context.Context, on *container.Container) (string, error) { return on.ReadLink(ctx, name) })
	return target, pathError("readlink", name, err)
}

// Rename moves a file or a folder. See [container.Container.Rename].
func (c calls) Rename(ctx context.Context, oldName, newName string) error {
	return c.fileCall(ctx, "rename", oldName, func(ctx context.Context, on *container.Container) error { return on.Rename(ctx, oldName, newName) })
}

// FS returns the workdir as a file system. See [container.Container.FS]. Each of its
// fetches is a call of its own, which fails once ctx or a lease has ended.
func (c calls) FS(ctx context.Context) fs.FS { return fileview.New(ctx, c) }

// ReadDir lists a folder, sorted by name. See [container.Container.ReadDir].
func (c calls) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	entries, err := ask(ctx, c, func(ctx context.Context, on *container.Container) ([]fs.DirEntry, error) {
		return on.ReadDir(ctx, name)
	})
	return entries, pathError("list", name, err)
}

// MkdirAll creates a folder and its parents.
func (c calls) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return c.fileCall(ctx, "mkdir", name, func(ctx context.Context, on *container.Container) error { return on.MkdirAll(ctx, name, perm) })
}

// Remove removes a file, a link or an empty folder.
func (c calls) Remove(ctx context.Context, name string) error {
	return c.fileCall(ctx, "remove", name, func(ctx context.Context, on *container.Container) error { return on.Remove(ctx, name) })
}

// RemoveAll removes name and all below it. A missing name is no error.
func (c calls) RemoveAll(ctx context.Context, name string) error {
	return c.fileCall(ctx, "removeall", name, func(ctx context.Context, on *container.Container) error { return on.RemoveAll(ctx, name) })
}

// CopyIn copies the contents of the host's folder hostDir into dir.
// See [container.Container.CopyIn].
func (c calls) CopyIn(ctx context.Context, dir, hostDir string) error {
	return c.fileCall(ctx, "unpack", dir, func(ctx context.Context, on *container.Container) error { return on.CopyIn(ctx, dir, hostDir) })
}

// CopyOut copies the contents of dir into the host's folder hostDir.
// See [container.Container.CopyOut].
func (c calls) CopyOut(ctx context.Context, dir, hostDir string) error {
	return c.fileCall(ctx, "pack", dir, func(ctx context.Context, on *container.Container) error { return on.CopyOut(ctx, dir, hostDir) })
}

// WriteTar unpacks a tar archive into dir, as CopyIn does a folder.
func (c calls) WriteTar(ctx context.Context, dir string, r io.Reader) error {
	return c.fileCall(ctx, "unpack", dir, func(ctx context.Context, on *container.Container) error { return on.WriteTar(ctx, dir, r) })
}

// ReadTar writes the contents of dir to w as a tar archive.
// See [container.Container.ReadTar].
func (c calls) ReadTar(ctx context.Context, dir string, w io.Writer) error {
	return c.fileCall(ctx, "pack", dir, func(ctx context.Context, on *container.Container) error { return on.ReadTar(ctx, dir, w) })
}
