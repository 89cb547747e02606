package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// cursor holds open each folder on one path below the top. It descends a name
// at a time and never through a symlink. A folder is writable while it is open
// and gets its final mode and time when it is left, so read-only folders need
// no list that grows with the archive.
type cursor struct {
	top  *os.Root
	open []folder
}

type folder struct {
	*os.Root
	name    string
	mode    fs.FileMode // to set on leaving, if setMode
	setMode bool
	mtime   time.Time // to set on leaving, unless zero
}

// here returns the innermost open folder.
func (c *cursor) here() *os.Root {
	if len(c.open) == 0 {
		return c.top
	}
	return c.open[len(c.open)-1].Root
}

// retreat leaves the folders that are not on the path names, and returns the
// part of that path which is still to be entered.
func (c *cursor) retreat(names []string) (rest []string, err error) {
	shared := 0
	for shared < min(len(names), len(c.open)) && c.open[shared].name == names[shared] {
		shared++
	}
	for len(c.open) > shared {
		last := len(c.open) - 1
		err = cmp.Or(err, c.open[last].leave())
		c.open = c.open[:last]
	}
	return names[shared:], err
}

func (f *folder) leave() error {
	defer f.Close()
	var err error
	// The time goes first: the mode may forbid looking up ".".
	if !f.mtime.IsZero() {
		err = f.Chtimes(".", time.Time{}, f.mtime)
	}
	if f.setMode {
		err = cmp.Or(err, f.chmod())
	}
	return err
}

// chmod goes through a descriptor because on Linux Root.Chmod needs fchmodat2,
// which the seccomp profiles of older engines may deny.
func (f *folder) chmod() error {
	dir, err := f.OpenFile(".", os.O_RDONLY|openFlags, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Chmod(f.mode)
}

// enter descends into an existing folder. Anything else is ENOTDIR.
func (c *cursor) enter(name string) error {
	parent := c.here()
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return syscall.ENOTDIR
	}
	f := folder{name: name, mode: info.Mode()}
	if f.mode&0o700 != 0o700 {
		// This fails on someone else's folder, which may be usable all the same.
		f.setMode = parent.Chmod(name, f.mode|0o700) == nil
	}
	if f.Root, err = openFolder(parent, name, info); err != nil {
		return err
	}
	c.open = append(c.open, f)
	return nil
}

// create descends into a new folder, which replaces any file or link there.
func (c *cursor) create(name string) error {
	parent := c.here()
	err := parent.Mkdir(name, 0o700)
	if errors.Is(err, fs.ErrExist) {
		if err = parent.Remove(name); err == nil {
			err = parent.Mkdir(name, 0o700)
		}
	}
	if err != nil {
		return err
	}
	if err := c.enter(name); err != nil {
		return err
	}
	c.onLeaving(0o755, time.Time{})
	return nil
}

// onLeaving sets the final mode and time of the innermost folder.
func (c *cursor) onLeaving(mode fs.FileMode, mtime time.Time) {
	f := &c.open[len(c.open)-1]
	f.mode, f.setMode, f.mtime = mode, true, mtime
}
