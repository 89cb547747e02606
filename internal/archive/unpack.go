package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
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
	"time"
)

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
func Unpack(dir string, r io.Reader, opts Options) (err error) {
	u := &unpacker{
		budget: budget{Options: opts},
		tar:    tar.NewReader(source{bufio.NewReaderSize(r, bufferSize)}),
		buf:    make([]byte, bufferSize),
	}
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
		hdr, err := u.tar.Next()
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
	budget
	tar *tar.Reader
	at  cursor
	buf []byte
}

func (u *unpacker) unpack(hdr *tar.Header) error {
	// Sparse entries go first, since even to skip one is not to trust its size.
	if isSparse(hdr) {
		return errSparse
	}
	if err := u.spend(max(hdr.Size, 0)); err != nil {
		return err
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
	case u.skipsPath(strings.Join(names, "/")):
		return nil
	}

	var create func(hdr *tar.Header, names []string) error
	switch hdr.Typeflag {
	case tar.TypeDir:
		if err := u.moveTo(names, len(names)-1); err != nil {
			return err
		}
		u.at.onLeaving(hdr.FileInfo().Mode()&keptMode, hdr.ModTime)
		return nil
	case tar.TypeReg:
		create = u.createFile
	case tar.TypeSymlink:
		create = u.createSymlink
	case tar.TypeLink:
		create = u.createLink
	case tar.TypeFifo, tar.TypeChar, tar.TypeBlock:
		if u.SkipSpecial {
			return nil
		}
		return errSpecial
	default:
		return errSpecial
	}
	parents := names[:len(names)-1]
	if err := u.moveTo(parents, len(parents)); err != nil {
		return err
	}
	err = create(hdr, names)
	if !errors.Is(err, errTaken) {
		return err
	}
	temp := ".warmpool-" + rand.Text()
	if err := create(hdr, append(slices.Clip(parents), temp)); err != nil {
		return err
	}
	return replace(u.at.here(), temp, names[len(parents)])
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

// moveTo puts the cursor in the folder names, and makes what is missing on the
// way. The first implied names have no entry of their own to pay for them.
func (u *unpacker) moveTo(names []string, implied int) error {
	rest, err := u.at.retreat(names)
	if err != nil {
		return err
	}
	for _, name := range rest {
		err := u.at.enter(name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			if len(u.at.open) < implied {
				if err := u.spend(0); err != nil {
					return err
				}
			}
			err = u.at.create(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// errTaken is how the create methods say that the name is in use and that they
// have consumed nothing.
var errTaken = &refusal{"the name is in use", syscall.EEXIST}

func taken(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return errTaken
	}
	return err
}

func (u *unpacker) createFile(hdr *tar.Header, names []string) error {
	parent, name := u.at.here(), names[len(names)-1]
	f, err := parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|openFlags, 0o600)
	if err != nil {
		return taken(err)
	}
	// The wrapper hides File.ReadFrom, which would allocate a buffer a file.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, u.tar, u.buf)
	if err == nil {
		err = f.Chmod(hdr.FileInfo().Mode() & keptMode)
	}
	if err = cmp.Or(err, f.Close()); err == nil {
		err = parent.Chtimes(name, time.Time{}, hdr.ModTime)
	}
	if err != nil {
		_ = parent.Remove(name)
	}
	return err
}

func (u *unpacker) createSymlink(hdr *tar.Header, names []string) error {
	return taken(u.at.here().Symlink(filepath.FromSlash(hdr.Linkname), names[len(names)-1]))
}

func (u *unpacker) createLink(hdr *tar.Header, names []string) (err error) {
	target, err := splitName(hdr.Linkname)
	if err != nil || len(target) == 0 || u.skipsPath(strings.Join(target, "/")) {
		return errLinkTarget
	}
	// A second cursor proves that no symlink leads to the target, and opens up
	// any folder on the way whose final mode would bar it.
	from := cursor{top: u.at.top}
	defer func() {
		_, leaveErr := from.retreat(nil)
		err = cmp.Or(err, leaveErr)
	}()
	last := len(target) - 1
	for _, name := range target[:last] {
		if err := from.enter(name); err != nil {
			return err
		}
	}
	info, err := from.here().Lstat(target[last])
	if err != nil {
		return err
	}
	if info.Mode().Type()&^fs.ModeSymlink != 0 {
		return errLinkTarget
	}
	return taken(u.at.top.Link(filepath.Join(target...), filepath.Join(names...)))
}

// replace moves temp over name, which may be an empty folder.
func replace(parent *os.Root, temp, name string) error {
	// Also after success: renaming one link of a file over another keeps both.
	defer func() { _ = parent.Remove(temp) }()
	if info, err := parent.Lstat(name); err == nil && info.IsDir() {
		if err := parent.Remove(name); err != nil {
			return err
		}
	}
	return parent.Rename(temp, name)
}
