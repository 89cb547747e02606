//go:build linux

package disk

import (
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// newEntry is what a new folder or small file takes, on the usual file systems.
const newEntry = 4096 + entryCost

// Write runs a file call that reads r and puts it at name: as a file's content, as an
// archive of a folder, or with a nil r as an empty folder. If that would take the files
// beyond the limit, the error matches ENOSPC. The caller is within Guest.Blocking.
func (b *Bound) Write(name string, r io.Reader, call func(io.Reader) error) error {
	if b.limit.Load() == 0 {
		return call(r)
	}
	name, exists := resolve(name)
	u := &upload{bound: b, from: r, inside: b.folders.contain(name)}
	if !u.inside && !(exists && slices.ContainsFunc(b.folders.Roots, func(root string) bool { return paths.Within(root, name) })) {
		return call(r)
	}
	b.Starting()
	var stat unix.Stat_t
	switch {
	case !u.inside:
		u.credit = max(b.measure(finished, true)-b.limit.Load(), 0)
	case !exists:
		u.refusal = u.admit(newEntry)
	case unix.Stat(name, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink == 1:
		u.credit = stat.Blocks * blockSize
	}
	var err error
	if u.refusal == nil {
		err = call(u)
	}
	if err != nil && u.refusal == nil {
		return err
	}
	return u.refusal
}

// resolve follows the links in as much of an absolute name as exists, and returns that much.
func resolve(name string) (resolved string, whole bool) {
	for whole = true; ; name, whole = path.Dir(name), false {
		if resolved, err := filepath.EvalSymlinks(name); err == nil || name == "/" {
			return resolved, whole
		}
	}
}

// upload counts what a file call reads.
type upload struct {
	bound *Bound
	from  io.Reader
	// inside is false for an archive of a folder above the bounded ones, whose
	// bytes may go anywhere.
	inside  bool
	credit  int64 // what the file that it replaces will give back
	total   int64
	refusal error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	if n > 0 && u.refusal == nil {
		u.refusal = u.admit(int64(n))
	}
	if u.refusal != nil {
		return 0, u.refusal
	}
	return n, err
}

// admit asks for n more bytes.
func (u *upload) admit(n int64) error {
	b := u.bound
	b.mu.Lock()
	b.poll()
	b.written += n
	var unwritten int64
	if u.inside {
		b.counted += n
		if u.total, unwritten = u.total+n, n; u.total <= wire.ChunkSize+newEntry {
			unwritten = u.total // the start of an upload is held in memory
		}
	}
	limit := b.limit.Load()
	fits := !b.last.at.IsZero() && b.estimate()+unwritten-u.credit <= limit
	b.mu.Unlock()

	if fits || u.inside && u.total <= u.credit {
		return nil
	}
	if b.measure(finished, true)+unwritten-u.credit > limit {
		return fmt.Errorf("%w: the workdir and HOME may hold %s together; delete files, or raise --workdir-size or --max-saved-size", unix.ENOSPC, spell(limit))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counted += unwritten
	return nil
}

func spell(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := int64(1) << (30 - 10*i); bytes%size == 0 {
			return fmt.Sprint(bytes/size, " ", unit)
		}
	}
	return fmt.Sprint(bytes, " bytes")
}
