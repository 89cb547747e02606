package archive

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// What a folder holds while the stream stalls is what the receiver's death would leave.
func TestReceivedFileHasItsNameOnlyWhenWhole(t *testing.T) {
	for _, size := range []int64{100, 3 * bufferSize} {
		dir := t.TempDir()
		err := Receive(dir, func(w io.Writer) error {
			tw := tar.NewWriter(w)
			err := tw.WriteHeader(&tar.Header{Name: "new", Size: size, Mode: 0o644})
			for range 2 { // the second write returns once the first has been handled
				_, writeErr := tw.Write(make([]byte, size/3))
				err = errors.Join(err, writeErr)
			}
			if _, err := os.Lstat(filepath.Join(dir, "new")); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a part of %d bytes has the file's name: %v", size, err)
			}
			return errors.Join(err, io.ErrClosedPipe)
		})
		if left, _ := os.ReadDir(dir); !errors.Is(err, io.ErrClosedPipe) || len(left) > 0 {
			t.Errorf("got %v and left %v, want the stream's error and nothing", err, left)
		}
	}
}
