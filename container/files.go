package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/fileview"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// MaxReadFile is the largest file that [Container.ReadFile] returns.
const MaxReadFile = 64 << 20

var errTooLarge = fmt.Errorf("%w (the limit is %s)", ErrTooLarge, size(MaxReadFile))

// fileCall makes a file operation, as [Spec.User]. Every error is a *fs.PathError.
func (c *Container) fileCall(ctx context.Context, req *wire.Request, ends wire.IO) (*wire.Reply, error) {
	if !isPath(req.Path) {
		return nil, &fs.PathError{Op: string(req.Op), Path: req.Path, Err: fs.ErrInvalid}
	}
	reply, err := c.sandbox().Call(ctx, req, ends, 0)
	switch {
	case err != nil:
		return nil, &fs.PathError{Op: string(req.Op), Path: req.Path, Err: err}
	case reply.Err != nil:
		return nil, fileError(req.Op, req.Path, reply.Err)
	}
	return reply, nil
}

func isPath(name string) bool { return name != "" && !strings.ContainsRune(name, 0) }

func fileError(op wire.Op, name string, failure *wire.Error) error {
	if (op == wire.OpPack || op == wire.OpUnpack) && failure.Path != "" {
		name = failure.Path // one file among many
	}
	err := &fs.PathError{Op: string(op), Path: name, Err: failure}
	switch cause := failure.Unwrap(); {
	case errors.Is(cause, wire.ErrTooLarge):
		err.Err = errTooLarge
	case errors.Is(cause, syscall.ENOSPC) && strings.HasPrefix(failure.Text, syscall.ENOSPC.Error()+": "): // it goes on to name a limit
	case cause != nil && !errors.Is(cause, syscall.EAGAIN) && !errors.Is(cause, syscall.EINVAL): // for those, only the text says what is wrong
		err.Err = cause // bare, as os.IsNotExist needs it
	}
	return err
}

// ReadFile returns a file of up to [MaxReadFile] bytes.
//
// Like every file operation, it starts a relative name at the workdir, follows
// links, has the permissions of [Spec.User], refuses a FIFO or a device at
// once, and returns errors as *[fs.PathError].
func (c *Container) ReadFile(ctx context.Context, name string) ([]byte, error) {
	data := &boundedBuffer{data: []byte{}}
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpRead, Path: name, Limit: MaxReadFile}, wire.IO{Stdout: data})
	if err != nil {
		return nil, err
	}
	return data.data, nil
}

// boundedBuffer stops a file that grows, and a guest that ignores the limit.
type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > MaxReadFile {
		return 0, errTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// ReadTo copies a file of any size to w.
func (c *Container) ReadTo(ctx context.Context, name string, w io.Writer) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpRead, Path: name}, wire.IO{Stdout: w})
	return err
}

// WriteFile creates or replaces a file, and creates its parents. The file gets
// exactly perm; a perm of 0 keeps an existing file's, and is 0o644 for a new one.
// It writes through symbolic and hard links.
//
// The write is whole or has not happened. For that, the disk needs room for a
// file above 128 KiB beside the one that it replaces. The bytecode that Python
// has cached for the file is removed.
func (c *Container) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return c.WriteFrom(ctx, name, bytes.NewReader(data), perm)
}

// WriteFrom is like WriteFile with the contents of r, of any size.
func (c *Container) WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpWrite, Path: name, Mode: uint32(perm.Perm())}, wire.IO{In: r})
	return err
}

// ReadRange copies to w up to length bytes of a file, from offset on. A negative
// length means all the rest. It returns the description of the file that it read.
func (c *Container) ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) (fs.FileInfo, error) {
	if offset < 0 {
		return nil, &fs.PathError{Op: string(wire.OpReadRange), Path: name, Err: fs.ErrInvalid}
	}
	if length >= 0 {
		w = &limitedWriter{w, length}
	}
	return c.describeFile(ctx, &wire.Request{Op: wire.OpReadRange, Path: name, Offset: offset, Limit: length}, wire.IO{Stdout: w})
}

// limitedWriter stops a guest that sends more than it was asked for.
type limitedWriter struct {
	w    io.Writer
	left int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	if l.left -= int64(len(p)); l.left < 0 {
		return 0, fmt.Errorf("%w: the guest sent more than was asked for", wire.ErrViolation)
	}
	return l.w.Write(p)
}

// Stat describes a file.
func (c *Container) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.describeFile(ctx, &wire.Request{Op: wire.OpStat, Path: name}, wire.IO{})
}

// Lstat is Stat, but describes a symbolic link and not what it leads to.
func (c *Container) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.describeFile(ctx, &wire.Request{Op: wire.OpLstat, Path: name}, wire.IO{})
}

func (c *Container) describeFile(ctx context.Context, req *wire.Request, ends wire.IO) (fs.FileInfo, error) {
	reply, err := c.fileCall(ctx, req, ends)
	if err != nil {
		return nil, err
	}
	if len(reply.Files) != 1 {
		return nil, &fs.PathError{Op: string(req.Op), Path: req.Path, Err: c.sandbox().Violation(fs.ErrInvalid, "the guest described no file")}
	}
	return fileInfo{reply.Files[0]}, nil
}

// ReadLink returns the target of a symbolic link, as it was written.
func (c *Container) ReadLink(ctx context.Context, name string) (string, error) {
	reply, err := c.fileCall(ctx, &wire.Request{Op: wire.OpReadLink, Path: name}, wire.IO{})
	if err != nil {
		return "", err
	}
	return reply.Link, nil
}

// Rename is rename(2): it replaces a file or an empty folder at newName, in one step,
// and follows no link at either name. The workdir, HOME and /tmp are file systems
// of their own, and between two it fails with syscall.EXDEV.
func (c *Container) Rename(ctx context.Context, oldName, newName string) error {
	if !isPath(newName) {
		return &fs.PathError{Op: "rename", Path: newName, Err: fs.ErrInvalid}
	}
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpRename, Path: oldName, To: newName}, wire.IO{})
	if errors.Is(err, fs.ErrNotExist) {
		if _, statErr := c.Lstat(ctx, oldName); statErr == nil { // then it is the other's folder that is missing
			return &fs.PathError{Op: "rename", Path: newName, Err: syscall.ENOENT}
		}
	}
	return err
}

// FS returns the workdir as a file system that is only read. It implements
// [fs.StatFS], [fs.ReadDirFS] and [fs.ReadLinkFS], and its files [io.Seeker] and
// [io.ReaderAt]. As with os.DirFS, a link may lead elsewhere in the container.
//
// A file of any size is fetched in pieces, as it is read. If another takes its name
// meanwhile, the next piece is an error. Once ctx has ended, every fetch is.
func (c *Container) FS(ctx context.Context) fs.FS { return fileview.New(ctx, c) }

// ReadDir lists a folder of up to 100,000 entries, sorted by name. An entry
// that is a link is described as a link.
func (c *Container) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	reply, err := c.fileCall(ctx, &wire.Request{Op: wire.OpList, Path: name}, wire.IO{})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(reply.Files, func(a, b wire.FileInfo) int { return strings.Compare(a.Name, b.Name) })
	entries := make([]fs.DirEntry, len(reply.Files))
	for i, file := range reply.Files {
		// Callers join these names to paths of their own.
		if file.Name == "" || file.Name == "." || file.Name == ".." || strings.Contains(file.Name, "/") {
			return nil, &fs.PathError{Op: "list", Path: name, Err: c.sandbox().Violation(fs.ErrInvalid, "the guest listed a path as a name")}
		}
		entries[i] = fs.FileInfoToDirEntry(fileInfo{file})
	}
	return entries, nil
}

// MkdirAll creates a folder and its parents, as [os.MkdirAll] does.
func (c *Container) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpMkdir, Path: name, Mode: uint32(perm.Perm())}, wire.IO{})
	return err
}

// Remove removes a file, a link or an empty folder.
func (c *Container) Remove(ctx context.Context, name string) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpRemove, Path: name}, wire.IO{})
	return err
}

// RemoveAll removes name and all below it. A missing name is no error.
func (c *Container) RemoveAll(ctx context.Context, name string) error {
	_, err := c.fileCall(ctx, &wire.Request{Op: wire.OpRemoveAll, Path: name}, wire.IO{})
	return err
}

type fileInfo struct{ file wire.FileInfo }

func (f fileInfo) Name() string       { return f.file.Name }
func (f fileInfo) Size() int64        { return f.file.Size }
func (f fileInfo) Mode() fs.FileMode  { return fs.FileMode(f.file.Mode) }
func (f fileInfo) ModTime() time.Time { return time.Unix(0, f.file.ModTime) }
func (f fileInfo) IsDir() bool        { return f.Mode().IsDir() }
func (f fileInfo) Sys() any           { return f.file.ID }
