// Package fileview shows a container's workdir as an [fs.FS].
package fileview

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Files are the operations of a container, a lease or a workspace.
type Files interface {
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	Lstat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadLink(ctx context.Context, name string) (string, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) (fs.FileInfo, error)
}

// New returns a view whose calls all have ctx.
func New(ctx context.Context, files Files) fs.FS { return &view{ctx, files} }

type view struct {
	ctx   context.Context
	files Files
}

func ask[T any](v *view, op, name string, call func(context.Context, string) (T, error)) (value T, _ error) {
	if !fs.ValidPath(name) {
		return value, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	return call(v.ctx, name)
}

func (v *view) Stat(name string) (fs.FileInfo, error)  { return ask(v, "stat", name, v.files.Stat) }
func (v *view) Lstat(name string) (fs.FileInfo, error) { return ask(v, "lstat", name, v.files.Lstat) }
func (v *view) ReadLink(name string) (string, error) {
	return ask(v, "readlink", name, v.files.ReadLink)
}

func (v *view) ReadDir(name string) ([]fs.DirEntry, error) {
	return ask(v, "list", name, v.files.ReadDir)
}

func (v *view) Open(name string) (fs.File, error) {
	info, err := ask(v, "open", name, v.files.Stat)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return &folder{handle: handle{view: v, name: name, info: info}}, nil
	}
	f := &file{handle: handle{view: v, name: name}, piece: minPiece}
	if f.info, err = v.files.ReadRange(v.ctx, name, 0, f.piece, &f.ahead); err != nil {
		return nil, err
	}
	return f, nil
}

// handle is what an open file and an open folder share. The container holds nothing for it.
type handle struct {
	*view
	name   string
	info   fs.FileInfo
	closed bool
}

func (h *handle) fail(op string, err error) error {
	return &fs.PathError{Op: op, Path: h.name, Err: err}
}

func (h *handle) Stat() (fs.FileInfo, error) { return h.info, nil }

func (h *handle) Close() error {
	if h.closed {
		return h.fail("close", fs.ErrClosed)
	}
	h.closed = true
	return nil
}

type folder struct {
	handle
	entries []fs.DirEntry // those yet to be returned; nil until it is listed
}

func (f *folder) Read([]byte) (int, error) { return 0, f.fail("read", syscall.EISDIR) }

func (f *folder) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if f.closed {
		return nil, f.fail("list", fs.ErrClosed)
	}
	if f.entries == nil {
		if f.entries, err = f.files.ReadDir(f.ctx, f.name); err != nil {
			return nil, err
		}
	}
	if n > 0 && len(f.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.entries) {
		n = len(f.entries)
	}
	entries, f.entries = f.entries[:n:n], f.entries[n:]
	return entries, nil
}

// A file reads ahead, twice as far each time, since each piece is a round trip.
const minPiece, maxPiece = 32 << 10, 2 << 20

var errReplaced = errors.New("another file has taken its name since it was opened")

type file struct {
	handle
	offset int64
	ahead  bytes.Buffer // from offset on
	piece  int64        // the size of the last read
}

func (f *file) fetch(offset, length int64, w io.Writer) error {
	if f.closed {
		return f.fail("read", fs.ErrClosed)
	}
	info, err := f.files.ReadRange(f.ctx, f.name, offset, length, w)
	if err == nil && info.Sys().(wire.FileID) != f.info.Sys().(wire.FileID) {
		return f.fail("read", errReplaced)
	}
	return err
}

func (f *file) fill() error {
	f.piece = min(max(2*f.piece, minPiece), maxPiece)
	err := f.fetch(f.offset, f.piece, &f.ahead)
	if err != nil {
		f.ahead.Reset()
	}
	return err
}

func (f *file) Read(p []byte) (int, error) {
	if f.ahead.Len() == 0 || f.closed {
		if err := f.fill(); err != nil {
			return 0, err
		}
	}
	n, err := f.ahead.Read(p)
	f.offset += int64(n)
	return n, err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	into := bytes.NewBuffer(p[:0:len(p)])
	if err := f.fetch(offset, int64(len(p)), into); err != nil {
		return 0, err
	}
	if into.Len() < len(p) {
		return into.Len(), io.EOF
	}
	return len(p), nil
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.info.Size()
	}
	if offset < 0 || whence < io.SeekStart || whence > io.SeekEnd {
		return 0, f.fail("seek", fs.ErrInvalid)
	}
	if skip := offset - f.offset; skip >= 0 && skip <= int64(f.ahead.Len()) {
		f.ahead.Next(int(skip))
	} else {
		f.ahead.Reset()
		f.piece = 0
	}
	f.offset = offset
	return offset, nil
}
