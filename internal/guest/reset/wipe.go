//go:build linux

package reset

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
)

// restoreDir makes the folder open at fd what n recorded.
func (w *writableMount) restoreDir(fd int, shown string, n *node) error {
	if err := w.restoreAttrs(fd, n); err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	// What was there is checked first: if a job has moved a folder that leads to
	// a mount, the reset ends before it meets that mount under a new name.
	for name, child := range n.children {
		if err := w.restoreChild(fd, name, shown+"/"+name, child); err != nil {
			return err
		}
	}
	err := fstree.EachName(fd, func(name string) (bool, error) {
		if n.children[name] != nil {
			return false, nil
		}
		if !w.ours {
			return false, errors.New("a file was added")
		}
		return true, fstree.Remove(fd, name)
	})
	if err != nil {
		return fmt.Errorf("empty %s: %w", shown, err)
	}
	if w.ours {
		// Only a folder's owner may set its times. On the others they survive.
		_ = futimens(fd, n.stat.Atim, n.stat.Mtim)
	}
	return nil
}

func (w *writableMount) restoreChild(dirfd int, name, shown string, n *node) error {
	if err := n.verify(dirfd, name, shown); err != nil || !n.isDir() {
		return err
	}
	fd, err := fstree.OpenDir(dirfd, name)
	if err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	defer unix.Close(fd)
	return w.restoreDir(fd, shown, n)
}

func list(fd int) ([]string, error) {
	var names []string
	err := fstree.EachName(fd, func(name string) (bool, error) {
		names = append(names, name)
		return false, nil
	})
	return names, err
}
