package tarball

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

const (
	typeGNUDumpDir = 'D' // a folder, with a list of what it held
	typeGNULabel   = 'V'

	maxTarget = 4095 // of a symbolic link on Linux
)

// Import reads all of a tar archive, which may be compressed with gzip, zstd or bzip2,
// and returns its files as a whole layer.
//
// An archive with the folder workdir/ at its top, and nothing else but the folder home/,
// is those trees. Any other becomes the workdir, and then the layer has no home.
//
// The contents go to spool, an empty file that must stay open while the layer is read.
// A positive limit bounds the layer's [layer.Writer.Size]. Entries that later ones
// replace count too, so it bounds the spool and the memory as well.
func Import(r io.Reader, spool *os.File, limit int64) (layer.Source, error) {
	from, to := &watchedReader{r: r}, &watchedWriter{w: spool}
	im := importer{tree: newTree(limit, time.Now()), spool: bufio.NewWriterSize(to, bufferSize)}
	err := im.readAll(from)
	switch {
	case from.err != nil:
		return nil, fmt.Errorf("reading the archive: %w", from.err)
	case to.err != nil:
		return nil, fmt.Errorf("storing the archive's files: %w", to.err)
	case err != nil:
		return nil, im.explain(err)
	}
	trees, err := im.tree.finish()
	if err != nil {
		return nil, err
	}
	return &source{walk: newWalk(trees), spool: spool, buf: make([]byte, bufferSize)}, nil
}

type importer struct {
	tree    *tree
	spool   *bufio.Writer
	spooled int64
	last    string // the name of the latest entry
}

func (im *importer) readAll(r io.Reader) error {
	archive, err := decompress(r)
	if err != nil {
		return err
	}
	defer archive.Close()
	in := bufio.NewReaderSize(archive, bufferSize)
	for {
		e, err := readEntry(in)
		if err != nil {
			return err
		}
		if e == nil {
			return im.spool.Flush()
		}
		im.last = e.Name
		if err := im.add(in, e); err != nil {
			return err
		}
	}
}

// explain words an error of the archive's own making.
func (im *importer) explain(err error) error {
	where := "at its start"
	if im.last != "" {
		where = fmt.Sprintf("in or after %.200q", im.last)
	}
	cut := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrTooLarge):
		return err
	case im.last == "" && errors.Is(err, errNoHeader):
		return invalid("it is not a tar archive")
	case im.last == "" && cut:
		return invalid("it is not a tar archive, or is cut short")
	case cut:
		return invalid("it is cut short %s", where)
	}
	return invalid("%v, %s", err, where)
}

func (im *importer) add(in io.Reader, e *entry) error {
	ino := &inode{Entry: layer.Entry{Mode: uint32(e.Mode & 0o7777), ModTime: e.ModTime}}
	switch e.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		ino.Kind, ino.Size = layer.File, e.Size
		if err := im.spoolFile(in, e, ino); err != nil {
			return err
		}
	case tar.TypeDir:
		ino.Kind = layer.Dir
	case typeGNUDumpDir:
		ino.Kind = layer.Dir
		if err := im.store(io.Discard, in, e.Name, e.stored); err != nil {
			return err
		}
	case tar.TypeSymlink:
		if e.Linkname == "" || len(e.Linkname) > maxTarget || strings.Contains(e.Linkname, "\x00") {
			return invalid("the symbolic link %.200q has no valid target", e.Name)
		}
		ino.Kind, ino.Mode, ino.Target = layer.Symlink, 0, strings.Clone(e.Linkname)
	case tar.TypeLink:
		return im.tree.link(e.Name, e.Linkname)
	case tar.TypeXGlobalHeader, typeGNULabel:
		return im.tree.skip(e.Name, e.stored)
	case tar.TypeChar, tar.TypeBlock:
		return invalid("%.200q is a device, which a workspace cannot hold", e.Name)
	case tar.TypeFifo:
		return invalid("%.200q is a named pipe, which a workspace does not save", e.Name)
	default:
		return invalid("%.200q has the unknown type %q", e.Name, e.Typeflag)
	}
	return im.tree.add(e.Name, ino)
}

func (im *importer) spoolFile(in io.Reader, e *entry, ino *inode) (err error) {
	// A sparse map is far smaller than its data, so this refuses nothing that fits.
	if err := im.tree.check(e.Name, im.tree.read+min(e.stored/2, im.tree.limit)); err != nil {
		return err
	}
	if ino.extents, err = readExtents(in, e); err != nil {
		return err
	}
	size := dataSize(ino.extents)
	ino.offset, im.spooled = im.spooled, im.spooled+size
	return im.store(im.spool, in, e.Name, size)
}

// store copies an entry's contents, if they fit.
func (im *importer) store(to io.Writer, in io.Reader, name string, size int64) error {
	if err := im.tree.charge(name, size); err != nil {
		return err
	}
	if _, err := io.CopyN(to, in, size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, in, padding(size))
	return err
}

// watchedReader and watchedWriter keep their failures, which are not the archive's.
type watchedReader struct {
	r   io.Reader
	err error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

type watchedWriter struct {
	w   io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	if err != nil {
		w.err = err
	}
	return n, err
}
