package archive

import (
	"io/fs"
	"os"
	"syscall"
)

const (
	// maxPath bounds a relative path, and with it the depth of a tree and the
	// number of folders held open.
	maxPath = 4096

	bufferSize = 64 << 10

	// restoredMode leaves out setuid and setgid.
	restoredMode = fs.ModePerm | fs.ModeSticky
)

// openTop opens the caller's folder. The final "." makes a FIFO fail with
// ENOTDIR, where opening it would block.
func openTop(dir string) (*os.Root, error) {
	if dir == "" {
		return nil, syscall.ENOENT
	}
	return os.OpenRoot(dir + "/.")
}

// openFolder opens the folder that Lstat described as seen. An os.Root follows
// symlinks that stay inside it, so the identity check is what keeps a link,
// swapped in since, from leading into a skipped folder.
func openFolder(parent *os.Root, name string, seen fs.FileInfo) (*os.Root, error) {
	root, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return nil, err
	}
	info, err := root.Stat(".")
	if err == nil && !os.SameFile(info, seen) {
		err = errChanging
	}
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	return root, nil
}
