package container

import (
	"context"
	"io/fs"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// File is one of [Cmd.Files]. Its fields are the arguments of [Container.WriteFile].
type File struct {
	Name string
	Data []byte
	Perm fs.FileMode
}

func (c *Container) writeFiles(ctx context.Context, files []File) error {
	for _, file := range files {
		if err := c.WriteFile(ctx, file.Name, file.Data, file.Perm); err != nil {
			return notRun(err)
		}
	}
	return nil
}

// sendFiles puts small files into a command's request, and writes others now. Where no
// reset follows, a save may hold a write up for longer than the command may take.
func (c *Container) sendFiles(ctx context.Context, cmd Cmd, exec *wire.Exec) error {
	const overhead = 64 // of a file in a request
	var files []wire.File
	size := 0
	for _, file := range cmd.Files {
		size += len(file.Name) + len(file.Data) + overhead
		if size > wire.ChunkSize || !isPath(file.Name) || !c.isOwnUser(cmd.User) || !c.sandbox().Resettable() {
			return c.writeFiles(ctx, cmd.Files)
		}
		files = append(files, wire.File{Path: file.Name, Mode: uint32(file.Perm.Perm()), Data: file.Data})
	}
	exec.Files = files
	return nil
}

// unwrittenFile returns the error of a file that the guest could not write for exec, or nil.
func unwrittenFile(exec *wire.Exec, reply *wire.Reply) error {
	if reply == nil || reply.Err == nil || reply.Unwritten < 1 || reply.Unwritten > len(exec.Files) {
		return nil
	}
	return notRun(fileError(wire.OpWrite, exec.Files[reply.Unwritten-1].Path, reply.Err))
}
