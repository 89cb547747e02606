package pooltest

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

func (g *guest) fileOp(req *wire.Request, ends wire.IO) *wire.Reply {
	f, name, reply := &g.files, join(g.setup.Workdir, req.Path), &wire.Reply{Files: make([]wire.FileInfo, 1)}
	var data []byte
	var err error
	switch req.Op {
	case wire.OpRead, wire.OpReadRange:
		data, reply.Files[0], err = f.read(name)
		if data = data[min(req.Offset, int64(len(data))):]; req.Op == wire.OpReadRange && req.Limit >= 0 {
			data = data[:min(req.Limit, int64(len(data)))]
		}
		if err == nil {
			_, err = ends.Stdout.Write(data)
		}
	case wire.OpWrite:
		if data, err = io.ReadAll(ends.In); err == nil {
			err = f.write(name, data, fs.FileMode(req.Mode))
		}
	case wire.OpStat, wire.OpLstat:
		_, reply.Files[0], err = f.stat(name, req.Op == wire.OpStat)
	case wire.OpReadLink:
		data, reply.Files[0], err = f.stat(name, false)
		if reply.Link = string(data); err == nil && fs.FileMode(reply.Files[0].Mode)&fs.ModeSymlink == 0 {
			err = syscall.EINVAL
		}
	case wire.OpList:
		reply.Files, err = f.list(name)
	case wire.OpMkdir:
		err = f.mkdirAll(name, fs.FileMode(req.Mode))
	case wire.OpRemove, wire.OpRemoveAll:
		if err = f.remove(name, req.Op == wire.OpRemoveAll); req.Op == wire.OpRemoveAll && errors.Is(err, syscall.ENOENT) {
			err = nil
		}
	case wire.OpRename:
		err = f.rename(name, join(g.setup.Workdir, req.To))
	case wire.OpPack:
		archive := tar.NewWriter(ends.Stdout)
		if err = f.pack(archive, name, ""); err == nil {
			err = archive.Close()
		}
	case wire.OpUnpack:
		err = f.unpack(tar.NewReader(ends.In), name)
	default:
		err = unsupported("workspaces")
	}
	if err != nil {
		return wire.Fail(err)
	}
	return reply
}

func (f *files) pack(archive *tar.Writer, dir, prefix string) error {
	list, err := f.list(dir)
	for _, info := range list {
		name, mode := dir+"/"+info.Name, fs.FileMode(info.Mode)
		data, _, _ := f.stat(name, false) // one that has gone since is empty
		header := &tar.Header{Name: prefix + info.Name, Mode: int64(mode.Perm()), ModTime: time.Unix(0, info.ModTime), Format: tar.FormatPAX}
		switch mode.Type() {
		case fs.ModeDir:
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
			err = errors.Join(archive.WriteHeader(header), f.pack(archive, name, header.Name))
		case fs.ModeSymlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, string(data)
			err = archive.WriteHeader(header)
		default:
			header.Size = int64(len(data))
			if err = archive.WriteHeader(header); err == nil {
				_, err = archive.Write(data)
			}
		}
		if err != nil {
			break
		}
	}
	return err
}

func (f *files) unpack(archive *tar.Reader, dir string) error {
	err := f.mkdirAll(dir, 0o755)
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			break
		}
		rel, perm := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
		var data []byte
		switch name := dir + "/" + rel; {
		case !fs.ValidPath(rel):
			err = fmt.Errorf("%.80q leads out of the folder: %w", header.Name, syscall.EINVAL)
		case header.Typeflag == tar.TypeDir:
			err = f.mkdirAll(name, perm)
		case header.Typeflag == tar.TypeSymlink:
			err = f.put(name, false, []byte(header.Linkname), fs.ModeSymlink|0o777, time.Now())
		case header.Typeflag != tar.TypeReg:
			err = unsupported("hard links or special files")
		default:
			if data, err = io.ReadAll(archive); err == nil {
				err = f.put(name, false, data, perm, header.ModTime)
			}
		}
	}
	return err
}
