// Package wholefile writes a file that has its name only once it is whole, and on the disk.
package wholefile

import (
	"cmp"
	"fmt"
	"io"

	"github.com/natefinch/atomic"
)

// Write gives name what write writes, or leaves it as it was. It keeps the mode of a
// file that it replaces, and only its owner can read a new one.
func Write(name string, write func(io.Writer) error) error {
	r, w := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		err := atomic.WriteFile(name, r)
		r.CloseWithError(err)
		stored <- err
	}()
	if _, err := w.Write(nil); err != nil { // so that write is not begun for nothing
		return fmt.Errorf("write %s: %w", name, err)
	}
	err := write(w)
	w.CloseWithError(err)
	return cmp.Or(err, <-stored)
}
