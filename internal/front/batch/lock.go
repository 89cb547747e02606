package batch

import (
	"fmt"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// lockFile keeps other batches from path until unlock is called or the process
// ends. The lock is on a file beside it, because path itself gets replaced.
func lockFile(path string) (unlock func(), err error) {
	lock := flock.New(path + ".lock")
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	if !locked || !stillNamed(lock) {
		_ = lock.Unlock()
		return nil, fmt.Errorf("%s is in use by another batch", path)
	}
	return func() {
		// A lock file that stays behind does no harm, so errors do not matter.
		if runtime.GOOS == "windows" { // which removes no open file
			_ = lock.Unlock()
		}
		_ = os.Remove(lock.Path())
		_ = lock.Unlock()
	}, nil
}

// stillNamed is false if the last holder removed the lock file after we opened it.
func stillNamed(lock *flock.Flock) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(lock.Path())
	return err == nil && os.SameFile(held, named)
}
