//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func (g *guest) fileOp(ctx context.Context, req *wire.Request, ends wire.IO) *wire.Reply {
	writes := !slices.Contains([]wire.Op{wire.OpRead, wire.OpStat, wire.OpList, wire.OpPack}, req.Op)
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
		reply.Files, err = stat(name)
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

func stat(name string) ([]wire.FileInfo, error) {
	info, err := os.Stat(name)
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
