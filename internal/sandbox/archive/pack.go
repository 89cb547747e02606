package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// Pack writes the contents of dir to w as a tar archive, in name order: files,
// folders, symlinks and hard links, with their permissions and modification
// times but no owners. It follows no symlink below dir.
//
// The tree may change meanwhile. What vanishes is left out, a file that grows
// is cut at the size it had when opened, and one that shrinks while being
// copied is an error.
//
// Every error is a [*fs.PathError]. After one, the archive has no end marker,
// so [Unpack] cannot mistake it for a whole one.
func Pack(w io.Writer, dir string) error {
	out := bufio.NewWriterSize(sink{w}, bufferSize)
	p := &packer{
		dir:   dir,
		tar:   tar.NewWriter(out),
		buf:   make([]byte, bufferSize),
		links: map[inode]string{},
	}
	root, err := openTop(dir)
	if err != nil {
		return p.fail("", err)
	}
	defer root.Close()
	if err := p.packChildren(root, ""); err != nil {
		return err
	}
	if err := p.tar.Close(); err != nil {
		return p.fail("", err)
	}
	return p.fail("", out.Flush())
}

// sink marks the stream's errors, to tell them from a file's.
type sink struct{ w io.Writer }

func (s sink) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	if err != nil {
		err = fmt.Errorf("writing the archive: %w", err)
	}
	return n, err
}

// inode identifies a file. The size and time guard against its number being
// given to a new file during the walk.
type inode struct {
	dev, ino    uint64
	size, mtime int64
}

type packer struct {
	dir   string
	tar   *tar.Writer
	buf   []byte
	links map[inode]string // the first name of each file that has several
}

func (p *packer) fail(rel string, err error) error { return pathError("pack", p.dir, rel, err) }

func (p *packer) packChildren(folder *os.Root, rel string) error {
	names, err := list(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p.fail(rel, err)
	}
	for _, name := range names {
		if err := p.pack(folder, name, path.Join(rel, name)); err != nil {
			return err
		}
	}
	return nil
}

func list(folder *os.Root) ([]string, error) {
	f, err := folder.OpenFile(".", os.O_RDONLY|openFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	names = slices.DeleteFunc(names, IsTemp)
	slices.Sort(names)
	return names, err
}

func (p *packer) pack(parent *os.Root, name, rel string) error {
	if len(rel) > maxPath {
		return p.fail(rel, syscall.ENAMETOOLONG)
	}
	e, err := openEntry(parent, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return p.fail(rel, err)
	}
	hdr := &tar.Header{
		Format:  tar.FormatPAX, // the only format with times finer than a second
		Name:    rel,
		Mode:    int64(e.info.Mode().Perm()),
		ModTime: e.info.ModTime(),
	}
	if e.info.Mode()&fs.ModeSticky != 0 {
		hdr.Mode |= 0o1000
	}
	switch {
	case e.file != nil:
		defer e.file.Close()
		return p.fail(rel, p.packFile(hdr, e))
	case e.folder != nil:
		defer e.folder.Close()
		hdr.Typeflag, hdr.Name = tar.TypeDir, rel+"/"
		if err := p.tar.WriteHeader(hdr); err != nil {
			return p.fail(rel, err)
		}
		return p.packChildren(e.folder, rel)
	case e.target != "":
		hdr.Typeflag, hdr.Linkname = tar.TypeSymlink, filepath.ToSlash(e.target)
		return p.fail(rel, p.tar.WriteHeader(hdr))
	default:
		return p.fail(rel, errSpecial)
	}
}

func (p *packer) packFile(hdr *tar.Header, e entry) error {
	if id, shared := sharedInode(e.info); shared {
		if first, ok := p.links[id]; ok {
			hdr.Typeflag, hdr.Linkname = tar.TypeLink, first
			return p.tar.WriteHeader(hdr)
		}
		p.links[id] = hdr.Name
	}
	hdr.Typeflag, hdr.Size = tar.TypeReg, e.info.Size()

	// The first chunk is read before the size is promised, so a file that fits
	// in one cannot shrink.
	chunk, n, err := p.readChunk(e.file, hdr.Size)
	if err != nil {
		return err
	}
	if n < len(chunk) {
		hdr.Size, chunk = int64(n), chunk[:n]
	}
	if err := p.tar.WriteHeader(hdr); err != nil {
		return err
	}
	for left := hdr.Size; left > 0; {
		if _, err := p.tar.Write(chunk); err != nil {
			return err
		}
		left -= int64(len(chunk))
		if chunk, n, err = p.readChunk(e.file, left); err != nil {
			return err
		}
		if n < len(chunk) {
			return errShrank
		}
	}
	return nil
}

// readChunk returns the next chunk of a file that should have left bytes to
// go. The first n bytes came from the file, and the rest are zeros.
func (p *packer) readChunk(f *os.File, left int64) (chunk []byte, n int, err error) {
	chunk = p.buf[:min(left, bufferSize)]
	n, err = io.ReadFull(f, chunk)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		clear(chunk[n:])
		err = nil
	}
	return chunk, n, err
}
