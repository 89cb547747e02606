package api

import (
	"context"
	"io"
	"io/fs"
)

// Containers are used by name: they are the workspaces, or the leases. Paths
// and the names of files are as [EscapeName] gives them.
type Containers interface {
	Scripts

	Exec(ctx context.Context, name string, cmd Exec, streams Streams) (ExecResult, error)

	ReadFile(ctx context.Context, name, path string, w io.Writer) error
	// WriteFile keeps an existing file's mode if mode is 0.
	WriteFile(ctx context.Context, name, path string, r io.Reader, mode fs.FileMode) error
	Stat(ctx context.Context, name, path string) (FileInfo, error)
	ReadDir(ctx context.Context, name, path string) ([]FileInfo, error)
	RemoveFile(ctx context.Context, name, path string, recursive bool) error
	// ReadTar and WriteTar move the contents of a folder as a tar archive.
	ReadTar(ctx context.Context, name, path string, w io.Writer) error
	WriteTar(ctx context.Context, name, path string, r io.Reader) error

	Start(ctx context.Context, name string, cmd Exec) (Process, error)
	Processes(ctx context.Context, name string) ([]Process, error)
	// Output returns a process's output from offset on. With wait, it blocks
	// until there is some or the process has ended.
	Output(ctx context.Context, name string, id int, offset int64, wait bool) (Output, error)
	// WriteStdin writes to a process's stdin, and closes it if end is set.
	WriteStdin(ctx context.Context, name string, id int, data []byte, end bool) error
	Signal(ctx context.Context, name string, id int, signal string) error
	Wait(ctx context.Context, name string, id int) (Process, error)

	// Forward joins in and out to one TCP connection to a port of the
	// container's loopback, until the container's side closes it or ctx ends.
	Forward(ctx context.Context, name string, port int, in io.Reader, out io.Writer) error
}

// Leases lends clean containers for longer than one job. A lease's name is its ID.
type Leases interface {
	Containers

	Acquire(ctx context.Context, options LeaseOptions) (Lease, error)
	// KeepAlive puts off a lease's idle timeout, as any call does.
	KeepAlive(ctx context.Context, id string) error
	Release(id string) error
}

// LeaseOptions name a pool of the server, or ask for one of an image on demand.
type LeaseOptions struct {
	Pool  string `json:"pool,omitzero"`
	Image string `json:"image,omitzero"`
}

// Lease describes a lease.
type Lease struct {
	ID            string `json:"id"`
	Container     string `json:"container"`
	Workdir       string `json:"workdir"`
	IdleTimeoutMS int64  `json:"idle_timeout_ms,omitzero" doc:"How long it lasts without a call; absent if for ever."`
}
