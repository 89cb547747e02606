package pool

import (
	"context"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/security"
)

// Sandbox is what a [Lease] and a [Workspace] have in common: the commands, the
// processes and the files of one container. It may gain methods.
type Sandbox interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Start(ctx context.Context, cmd container.Cmd) (container.Process, error)
	Processes(ctx context.Context) ([]container.Process, error)
	Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error)
	WriteStdin(ctx context.Context, id int, data []byte, end bool) error
	Signal(ctx context.Context, id int, signal string) error
	Wait(ctx context.Context, id int) (container.Process, error)
	Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error
	Boundary(ctx context.Context) (security.Boundary, error)

	ReadFile(ctx context.Context, name string) ([]byte, error)
	ReadTo(ctx context.Context, name string, w io.Writer) error
	WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error
	WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	MkdirAll(ctx context.Context, name string, perm fs.FileMode) error
	Remove(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	CopyIn(ctx context.Context, dir, hostDir string) error
	CopyOut(ctx context.Context, dir, hostDir string) error
	WriteTar(ctx context.Context, dir string, r io.Reader) error
	ReadTar(ctx context.Context, dir string, w io.Writer) error
}

var (
	_ Sandbox = (*Lease)(nil)
	_ Sandbox = (*Workspace)(nil)
)
