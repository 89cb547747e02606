package archive

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// refusal is a failure that the kernel did not report. It unwraps to the
// nearest errno, so that callers can treat every failure alike.
type refusal struct {
	text  string
	errno syscall.Errno
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.errno }

var (
	errSpecial    = &refusal{"not a regular file, folder or link", syscall.EINVAL}
	errSparse     = &refusal{"sparse entries are not supported", syscall.EINVAL}
	errOutside    = &refusal{"the name is not a path inside the folder", syscall.EINVAL}
	errLinkTarget = &refusal{"the hard link's target is not a file inside the folder", syscall.EINVAL}
	errShrank     = &refusal{"it shrank while it was copied", syscall.EAGAIN}
	errChanging   = &refusal{"it was replaced while being opened", syscall.EAGAIN}
)

// pathError blames dir/rel for err. It drops the path that package os put on
// err, which is relative to whichever folder was open.
func pathError(op, dir, rel string, err error) error {
	switch e := err.(type) { //nolint:errorlint // A path deeper in the chain is the stream's, and stays.
	case nil:
		return nil
	case *fs.PathError:
		err = e.Err
	case *os.LinkError:
		err = e.Err
	}
	if len(rel) > maxPath {
		rel = rel[:100] + "..."
	}
	if rel != "" {
		// Not Join, which would clean a refused "../x" into another path.
		dir = filepath.Clean(dir) + string(filepath.Separator) + filepath.FromSlash(rel)
	}
	return &fs.PathError{Op: op, Path: dir, Err: err}
}
