package local

import (
	"context"
	"io"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/script"
)

// place is what a workspace and a lease have in common.
type place interface {
	script.Place
	ExecShell(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Shell() *container.ShellState
	Notice() string

	ReadTo(ctx context.Context, name string, w io.Writer) error
	WriteFrom(ctx context.Context, name string, r io.Reader, perm fs.FileMode) error
	Stat(ctx context.Context, name string) (fs.FileInfo, error)
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	Remove(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	ReadTar(ctx context.Context, dir string, w io.Writer) error
	WriteTar(ctx context.Context, dir string, r io.Reader) error

	Start(ctx context.Context, cmd container.Cmd) (container.Process, error)
	Processes(ctx context.Context) ([]container.Process, error)
	Output(ctx context.Context, id int, offset int64, wait bool) (container.Output, error)
	WriteStdin(ctx context.Context, id int, data []byte, end bool) error
	Signal(ctx context.Context, id int, signal string) error
	Wait(ctx context.Context, id int) (container.Process, error)
	Forward(ctx context.Context, port int, in io.Reader, out io.Writer) error
}

// containers is the api.Containers of the places that find knows.
type containers struct {
	find func(name string) (place, error)
}

// on makes a call on a place that exists.
func (s containers) on(name string, call func(place) error) error {
	p, err := s.find(name)
	if err != nil {
		return err
	}
	return call(p)
}

// ask is on, for a call that returns something.
func ask[P, T any](find func(string) (P, error), name string, call func(P) (T, error)) (value T, err error) {
	p, err := find(name)
	if err != nil {
		return value, err
	}
	return call(p)
}
