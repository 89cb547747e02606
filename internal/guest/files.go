//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

var readOnlyOps = []wire.Op{wire.OpRead, wire.OpReadRange, wire.OpStat, wire.OpLstat, wire.OpReadLink, wire.OpList, wire.OpPack}

func (g *guest) fileOp(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	writes := !slices.Contains(readOnlyOps, req.Op)
	return g.inSlot(ctx, ends, writes, func(host io.ReadWriter) (*wire.Reply, error) { return g.doFileOp(ctx, req, host) })
}

func (g *guest) doFileOp(ctx context.Context, req *wire.Request, host io.ReadWriter) (*wire.Reply, error) {
	name, loan := g.unlockForFile(req)
	defer loan.Return()
	mode := fs.FileMode(req.Mode)

	reply := new(wire.Reply)
	var err error
	switch req.Op {
	case wire.OpRead:
		reply.Stdout, err = readFile(host, name, req.Limit)
	case wire.OpWrite:
		err = g.disk.Write(followLinks(name), host, func(r io.Reader) error { return g.writeFile(name, mode, r) })
	case wire.OpStat:
		reply.Files, err = describeOne(os.Stat(name))
	case wire.OpLstat:
		reply.Files, err = describeOne(os.Lstat(name))
	case wire.OpReadRange:
		reply.Files, err = readRange(host, name, req.Offset, req.Limit)
	case wire.OpReadLink:
		reply.Link, err = os.Readlink(name)
	case wire.OpRename:
		err = g.rename(name, g.resolve(req.To))
	case wire.OpList:
		reply.Files, err = list(ctx, name)
	case wire.OpMkdir:
		err = g.disk.Write(name, nil, func(io.Reader) error { return os.MkdirAll(name, mode) })
	case wire.OpRemove:
		err = os.Remove(name)
	case wire.OpRemoveAll:
		err = removeAll(ctx, name)
	case wire.OpPack:
		w := bufio.NewWriterSize(host, wire.ChunkSize)
		if err = archive.Pack(w, name); err == nil {
			err = w.Flush()
		}
	case wire.OpUnpack:
		err = g.disk.Write(name, host, func(r io.Reader) error { return g.unpack(name, r) })
	default:
		err = fmt.Errorf("unknown operation %q", req.Op)
	}
	return reply, err
}

// openRegular refuses a FIFO or a device, and never waits for one.
func openRegular(name string, flag int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if errors.Is(err, unix.ENXIO) {
		return nil, nil, wire.ErrNotRegular
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = unix.EISDIR
	case !info.Mode().IsRegular():
		err = wire.ErrNotRegular
	default:
		return file, info, nil
	}
	file.Close()
	return nil, nil, err
}

// readFile sends a file to w, but returns its last part for the reply to carry.
func readFile(w io.Writer, name string, limit int64) ([]byte, error) {
	file, info, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if limit > 0 && info.Size() > limit {
		return nil, wire.ErrTooLarge
	}
	// The size is only a hint: files grow, and those in /proc claim to be empty.
	buf := make([]byte, min(max(info.Size()+1, 4096), wire.ChunkSize))
	for {
		n, err := io.ReadFull(file, buf)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return buf[:n], nil
		}
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(buf); err != nil {
			return nil, err
		}
	}
}

func readRange(w io.Writer, name string, offset, length int64) ([]wire.FileInfo, error) {
	file, info, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if length < 0 {
		length = math.MaxInt64
	}
	_, err = copyBuffered(w, io.NewSectionReader(file, offset, min(length, math.MaxInt64-offset)))
	described := describe(info)
	described.ID = identify(int(file.Fd()), info)
	return []wire.FileInfo{described}, err
}

// identify adds to an inode's number, which a disk gives out again at once, the time of its
// birth and its generation. A file system that lacks either leaves it zero.
func identify(fd int, info fs.FileInfo) wire.FileID {
	const getGeneration = 0x80087601 // FS_IOC_GETVERSION
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat)
	generation, _ := unix.IoctlGetInt(fd, getGeneration)
	return wire.FileID(info.Sys().(*syscall.Stat_t).Ino ^ uint64(generation)<<32 ^ uint64(stat.Btime.Sec*1e9+int64(stat.Btime.Nsec)))
}

func (g *guest) rename(from, to string) error {
	defer g.unlockWorkdir(to).Return()
	if err := unix.Rename(from, to); err != nil {
		return err
	}
	g.dropBytecode(map[string]bool{to: true})
	return nil
}

func describeOne(info fs.FileInfo, err error) ([]wire.FileInfo, error) {
	if err != nil {
		return nil, err
	}
	return []wire.FileInfo{describe(info)}, nil
}

func list(ctx context.Context, name string) ([]wire.FileInfo, error) {
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	var files []wire.FileInfo
	for len(files) <= wire.MaxFiles {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		infos, err := dir.Readdir(256)
		for _, info := range infos {
			if !archive.IsTemp(info.Name()) {
				files = append(files, describe(info))
			}
		}
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("more than %d entries", wire.MaxFiles)
}

func describe(info fs.FileInfo) wire.FileInfo {
	return wire.FileInfo{Name: info.Name(), Size: info.Size(), Mode: uint32(info.Mode()), ModTime: info.ModTime().UnixNano()}
}
