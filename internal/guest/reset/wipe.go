//go:build linux

package reset

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors that a wipe holds. A deeper tree costs the container.
const maxDepth = 512

// restoreDir makes the folder open at fd what n recorded.
func (p *place) restoreDir(fd int, shown string, n *node) error {
	if err := p.restoreAttrs(fd, n); err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	// What was there is checked first: if a job has moved a folder that leads to
	// a mount, the reset ends before it meets that mount under a new name.
	for name, child := range n.children {
		if err := p.restoreChild(fd, name, shown+"/"+name, child); err != nil {
			return err
		}
	}
	err := eachName(fd, func(name string) (bool, error) {
		if n.children[name] != nil {
			return false, nil
		}
		if !p.ours {
			return false, errors.New("a file was added")
		}
		return true, removeTree(fd, name, 0)
	})
	if err != nil {
		return fmt.Errorf("empty %s: %w", shown, err)
	}
	if p.ours {
		// Only a folder's owner may set its times. On the others they survive.
		_ = futimens(fd, n.stat.Atim, n.stat.Mtim)
	}
	return nil
}

func (p *place) restoreChild(dirfd int, name, shown string, n *node) error {
	if err := n.verify(dirfd, name, shown); err != nil || !n.isDir() {
		return err
	}
	fd, err := openDir(dirfd, name)
	if err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	defer unix.Close(fd)
	return p.restoreDir(fd, shown, n)
}

// removeTree never follows a link, and never enters a mount: it opens a folder
// only after rmdir has said ENOTEMPTY, and for a mount point rmdir says EBUSY.
func removeTree(dirfd int, name string, depth int) error {
	err := unix.Unlinkat(dirfd, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)
	}
	if !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	if depth == maxDepth {
		return fmt.Errorf("folders are nested more than %d deep", maxDepth)
	}

	if err := unix.Fchmodat(dirfd, name, 0o700, 0); err != nil {
		return err
	}
	fd, err := openDir(dirfd, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	err = eachName(fd, func(child string) (bool, error) { return true, removeTree(fd, child, depth+1) })
	if err != nil {
		return err
	}
	return unix.Unlinkat(dirfd, name, unix.AT_REMOVEDIR)
}

func openDir(dirfd int, name string) (int, error) {
	return unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// eachName calls visit for each entry of a folder, in bounded memory. Removing
// entries can make the kernel skip others, so it goes round until a whole pass
// has removed nothing.
func eachName(fd int, visit func(name string) (removed bool, err error)) error {
	var buf [4096]byte
	for again := true; again; {
		again = false
		if _, err := unix.Seek(fd, 0, io.SeekStart); err != nil {
			return err
		}
		for {
			n, err := unix.ReadDirent(fd, buf[:])
			if err != nil {
				return err
			}
			if n == 0 {
				break
			}
			_, _, names := unix.ParseDirent(buf[:n], -1, nil)
			for _, name := range names {
				removed, err := visit(name)
				if err != nil {
					return err
				}
				again = again || removed
			}
		}
	}
	return nil
}

func list(fd int) ([]string, error) {
	var names []string
	err := eachName(fd, func(name string) (bool, error) {
		names = append(names, name)
		return false, nil
	})
	return names, err
}
