package batch

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/warmpool/warmpool/internal/wholefile"
)

// StaleSuffix is added to a result file's name for the file that takes the
// results of jobs that are no longer in the input.
const StaleSuffix = ".stale"

// File is a result file. A result is appended as soon as it comes, and every
// other change replaces the file in one rename, so a SIGKILL leaves each
// finished result there once, and at worst a torn last line.
type File struct {
	path      string
	keepOrder bool
	unlock    func()
	created   bool

	file *os.File
	size int64 // up to the end of the last whole line

	contents
	locations table[location] // by job; filled only if the file may need rearranging
	tracking  bool
	renumber  bool // some location has a Number
	complete  bool // every job of the input has its result
}

// location is where a job's result is, and the id that it must be given, if any.
type location struct {
	At     span
	Number int64
}

// OpenFile opens the result file at path for one batch. Without resume it
// must not exist. With it, its verdicts stand for the jobs that they match.
func OpenFile(path string, resume, keepOrder bool) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // a rename must replace the file, not a link to it
	}
	unlock, err := lockFile(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, keepOrder: keepOrder, unlock: unlock}
	f.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	f.created = err == nil
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists: add --resume to go on with it, or remove it", path)
		if resume {
			err = f.resume()
		}
	}
	if err != nil {
		if f.file != nil {
			_ = f.file.Close()
		}
		unlock()
		return nil, err
	}
	f.tracking = keepOrder || len(f.earlier) > 0
	return f, nil
}

// resume learns the file's verdicts.
func (f *File) resume() (err error) {
	if f.file, err = os.OpenFile(f.path, os.O_RDWR, 0); err != nil {
		return err
	}
	if f.contents, err = readEarlier(f.file); err != nil {
		return fmt.Errorf("cannot resume %s: %w", f.path, err)
	}
	return nil
}

// dropNonVerdicts removes the file's other lines, so that their jobs' new
// results can be appended. It comes once, before any result is put or adopted.
func (f *File) dropNonVerdicts() (err error) {
	if f.untidy {
		err = f.replace(func(w io.Writer) error {
			for _, e := range f.earlier {
				if err := f.copyLine(w, location{At: e.at}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for i := range f.earlier {
		f.earlier[i].at.Offset = f.size
		f.size += f.earlier[i].at.Size + 1
	}
	f.earlier.sort()
	return err
}

func (f *File) put(seq int, line []byte) error {
	at := span{f.size, int64(len(line)) - 1}
	if _, err := f.file.WriteAt(line, f.size); err != nil {
		_ = f.file.Truncate(f.size) // if this fails too, a resume drops the torn line
		return err
	}
	f.size += int64(len(line))
	if !f.tracking {
		return nil
	}
	return f.locations.set(seq, location{At: at})
}

// adopt makes an earlier result that of t.
func (f *File) adopt(t task, e *earlierResult) error {
	e.claimed = true
	p := location{At: e.at}
	if t.number != 0 && t.number != e.number {
		p.Number, f.renumber = int64(t.number), true
	}
	return f.locations.set(t.seq, p)
}

// Close puts the file in its final order and makes it durable. A file that
// this batch made and could put nothing in is removed.
func (f *File) Close() error {
	defer f.unlock()
	defer f.locations.close()
	err := f.rearrange()
	if f.file != nil {
		err = errors.Join(err, f.file.Sync(), f.file.Close())
	}
	if f.created && f.size == 0 && !f.complete {
		err = errors.Join(err, os.Remove(f.path))
	}
	return err
}

// rearrange writes the results in the order of the input, if that was asked
// for or the input was edited. It waits for a complete batch: until then, an
// unclaimed result may belong to a job that was not reached.
func (f *File) rearrange() error {
	stale := f.earlier.unclaimed()
	if !f.complete || (!f.keepOrder && !f.renumber && len(stale) == 0) {
		return nil
	}
	if err := f.setAside(stale); err != nil {
		return err
	}
	return f.replace(func(w io.Writer) error {
		for seq := range f.locations.length {
			p, err := f.locations.get(seq)
			if err == nil {
				err = f.copyLine(w, p)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *File) setAside(stale []span) error {
	if len(stale) == 0 {
		return nil
	}
	return f.appendDurably(f.path+StaleSuffix, func(w io.Writer) error {
		for _, at := range stale {
			if err := f.copyLine(w, location{At: at}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *File) copyLine(w io.Writer, p location) error {
	line, err := p.At.read(f.file)
	if err == nil && p.Number != 0 {
		line, err = withID(line, numberID(int(p.Number)))
	}
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// replace swaps the file for what write produces, which may read the old one.
func (f *File) replace(write func(io.Writer) error) error {
	err := wholefile.Write(f.path, func(to io.Writer) error {
		w := bufio.NewWriterSize(to, bufferSize)
		if err := cmp.Or(write(w), w.Flush()); err != nil {
			return err
		}
		old := f.file
		f.file = nil
		return old.Close() // Windows replaces no open file
	})
	if err != nil {
		return err
	}
	f.file, err = os.OpenFile(f.path, os.O_RDWR, 0)
	return err
}

// appendDurably adds to a file that has the result file's permissions.
func (f *File) appendDurably(path string, write func(io.Writer) error) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, info.Mode().Perm())
	if err != nil {
		return err
	}
	_ = file.Chmod(info.Mode().Perm()) // undoes the umask, where the file system has modes
	w := bufio.NewWriterSize(file, bufferSize)
	return errors.Join(write(w), w.Flush(), file.Sync(), file.Close())
}
