//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// stdioFiles are the regular files that a command has in place of pipes. Either may be nil.
type stdioFiles struct{ stdin, stdout *os.File }

// openStdioFiles takes in all of the input, if that is to be a file.
func (g *guest) openStdioFiles(ctx context.Context, cmd *wire.Exec, ends wire.IO) (files stdioFiles, failed *wire.Reply) {
	if cmd.StdinPath == "" && !cmd.StdinFile && !cmd.StdoutFile {
		return files, nil
	}
	reply := g.inSlot(ctx, ends, false, func(host io.ReadWriter) (_ *wire.Reply, err error) {
		if cmd.StdinPath != "" {
			files.stdin, _, err = openRegular(g.resolve(cmd.StdinPath), os.O_RDONLY)
		} else if cmd.StdinFile {
			files.stdin, err = g.unnamedFile(os.O_RDONLY, host)
		}
		if err != nil {
			return nil, fmt.Errorf("the file for stdin: %w", err)
		}
		if cmd.StdoutFile {
			// Appending keeps what is appended through /dev/stdout, which has its own offset.
			if files.stdout, err = g.unnamedFile(os.O_RDWR|os.O_APPEND, nil); err != nil {
				return nil, fmt.Errorf("the file for stdout: %w", err)
			}
		}
		return nil, nil
	})
	if reply != nil {
		files.close()
	}
	return files, reply
}

// unnamedFile returns a deleted file of the temporary folder, whose size bounds it.
func (g *guest) unnamedFile(flag int, content io.Reader) (*os.File, error) {
	file, err := os.CreateTemp(g.tempDir, ".warmpool-")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := os.OpenFile(file.Name(), flag, 0)
	_ = os.Remove(file.Name()) // or else the reset does
	if err == nil && content != nil {
		if _, err = copyBuffered(file, content); err != nil {
			opened.Close()
			return nil, fmt.Errorf("put it in %s, whose size is --tmp-size: %w", g.tempDir, err)
		}
	}
	return opened, err
}

func (f stdioFiles) close() {
	f.stdin.Close()
	f.stdout.Close()
}

// lend gives a command a file as one of its descriptors.
func (s *stdio) lend(fd int, file *os.File) (err error) {
	if s.child[fd], err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	return unix.SetNonblock(s.child[fd], false)
}

// sendStdout passes on what a command has written to its file. Holes may make that
// seem larger than its whole file system, and then the rest is left out.
func (g *guest) sendStdout(ctx context.Context, file *os.File, to io.Writer) *wire.Reply {
	return g.inSlot(context.WithoutCancel(ctx), wire.IO{Stdout: to}, false, func(host io.ReadWriter) (*wire.Reply, error) {
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		size := info.Size()
		var fs unix.Statfs_t
		if unix.Fstatfs(int(file.Fd()), &fs) == nil && fs.Blocks > 0 {
			size = min(size, int64(fs.Blocks)*fs.Bsize)
		}
		_, err = copyBuffered(host, io.NewSectionReader(file, 0, size))
		return nil, err
	})
}
