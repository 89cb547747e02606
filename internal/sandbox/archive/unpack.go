package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Options adjusts [Unpack].
type Options struct {
	// Created, if set, is told of each file and link that Unpack has made.
	Created func(rel string)

	// stageAll gives even a small new file its name by a rename, for a folder
	// that would outlast the death of this process.
	stageAll bool
}

// Unpack extracts the tar archive r into dir, which it creates if need be. It
// trusts neither the archive nor what dir already holds, and touches nothing
// outside dir. It may read past the archive's end marker.
//
// Folders are merged. Anything else in an entry's way is replaced, never
// written through, and a file only once its replacement is whole. A folder
// that is not empty is never replaced: that is an error. Modes are exact but
// for setuid and setgid, which are dropped. Owners, the times of symlinks, and
// the mode and time of dir itself are not restored. A symlink may point
// anywhere, so whoever reads the result must not follow links blindly.
//
// An absolute name, a name with "..", a special or sparse entry, and an archive
// with no end marker ([io.ErrUnexpectedEOF]) are errors. Every error is a
// [*fs.PathError], and leaves the entries before it in place.
func Unpack(dir string, r io.Reader, opts Options) error {
	entries := tar.NewReader(source{bufio.NewReaderSize(r, bufferSize)})
	return unpack(dir, entries, entries.Next, opts)
}

// unpack takes the headers of entries from next, until that returns io.EOF.
func unpack(dir string, entries *tar.Reader, next func() (*tar.Header, error), opts Options) (err error) {
	u := &unpacker{Options: opts, tar: entries, buf: make([]byte, bufferSize)}
	fail := func(rel string, err error) error { return pathError("unpack", dir, rel, err) }
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fail("", err)
	}
	if u.at.top, err = openTop(dir); err != nil {
		return fail("", err)
	}
	defer u.at.top.Close()
	defer func() {
		_, leaveErr := u.at.retreat(nil)
		err = cmp.Or(err, fail("", leaveErr))
	}()
	for {
		hdr, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fail("", err)
		}
		if err := u.unpack(hdr); err != nil {
			return fail(strings.TrimSuffix(hdr.Name, "/"), err)
		}
	}
}

// source never reports io.EOF. Package tar stops reading at the end marker, so
// a stream that runs dry was cut short; left alone, tar would accept a cut
// between entries.
type source struct{ r *bufio.Reader }

func (s source) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	switch {
	case err == nil, n > 0 && errors.Is(err, io.EOF):
		return n, nil
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return n, fmt.Errorf("reading the archive: %w", err)
}

type unpacker struct {
	Options
	tar *tar.Reader
	at  cursor
	buf []byte
}

func (u *unpacker) unpack(hdr *tar.Header) error {
	// A few bytes of sparse entry can stand for terabytes of zeros.
	if isSparse(hdr) {
		return errSparse
	}
	if hdr.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	names, err := splitName(hdr.Name)
	switch {
	case err != nil:
		return err
	case len(names) == 0 && hdr.Typeflag == tar.TypeDir:
		return nil
	case len(names) == 0:
		return errOutside
	}

	switch hdr.Typeflag {
	case tar.TypeDir:
		if err := u.moveTo(names); err != nil {
			return err
		}
		u.at.onLeaving(hdr.FileInfo().Mode()&restoredMode, hdr.ModTime)
		return nil
	case tar.TypeReg, tar.TypeSymlink, tar.TypeLink:
		return u.unpackLeaf(hdr, names)
	}
	return errSpecial
}

// unpackLeaf makes a file or a link.
func (u *unpacker) unpackLeaf(hdr *tar.Header, names []string) error {
	err := u.moveTo(names[:len(names)-1])
	switch {
	case err != nil:
	case hdr.Typeflag == tar.TypeSymlink:
		err = u.createOrStage(u.createSymlink, hdr, names)
	case hdr.Typeflag == tar.TypeLink:
		err = u.createOrStage(u.createLink, hdr, names)
	default:
		err = u.unpackFile(hdr, names)
	}
	if err == nil && u.Created != nil {
		u.Created(strings.Join(names, "/"))
	}
	return err
}

func isSparse(hdr *tar.Header) bool {
	for key := range hdr.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return hdr.Typeflag == tar.TypeGNUSparse
}

// splitName returns the components of a name in an archive: none for the top
// folder itself.
func splitName(name string) ([]string, error) {
	if len(strings.TrimSuffix(name, "/")) > maxPath {
		return nil, syscall.ENAMETOOLONG
	}
	if strings.HasPrefix(name, "/") {
		return nil, errOutside
	}
	names := slices.DeleteFunc(strings.Split(name, "/"), func(s string) bool { return s == "" || s == "." })
	for _, s := range names {
		if !filepath.IsLocal(s) || runtime.GOOS == "windows" && strings.Contains(s, `\`) {
			return nil, errOutside
		}
	}
	return names, nil
}

// moveTo puts the cursor in the folder names, and makes what is missing on the way.
func (u *unpacker) moveTo(names []string) error {
	rest, err := u.at.retreat(names)
	if err != nil {
		return err
	}
	for _, name := range rest {
		err := u.at.enter(name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			err = u.at.create(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
