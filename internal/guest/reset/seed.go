//go:build linux

package reset

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/fstree"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Seed is scratch space that starts with an image's files, from an archive that
// no job can change.
//
// A reset stats each name, and makes anew what has another inode or change time.
// Where a write through a mapping moves no time, as on a tmpfs, it also compares
// the contents. inotify would spare it that walk, but a hard link escapes a
// folder's watch, and a watch for each file would use up the quota that the
// container's uid has on the whole machine.
type Seed struct {
	dir     string // with no link in it
	fd      int
	device  uint64
	flags   uint32 // of every folder
	compare bool
	archive *os.File
	size    int64
	index   *seedIndex
}

// Plant fills a new scratch folder. It removes nothing, so it needs no guard.
// timesTell says that no job can swap a file's blocks, which would move no time.
func Plant(seed wire.Seed, mounts []*mountinfo.Info, timesTell bool) (*Seed, error) {
	s := &Seed{compare: !timesTell}
	if err := s.open(seed, mounts); err != nil {
		return nil, fmt.Errorf("seed %s: %w", seed.Dir, err)
	}
	if err := s.run(&seedPass{planting: true}); err != nil {
		return nil, fmt.Errorf("seed %w", err)
	}
	return s, nil
}

// Size is roughly what the files take, in bytes.
func (s *Seed) Size() int64 { return s.size + int64(len(s.index.entries))<<12 }

func (s *Seed) open(seed wire.Seed, mounts []*mountinfo.Info) (err error) {
	if s.dir, err = filepath.EvalSymlinks(seed.Dir); err != nil {
		return err
	}
	if s.fd, err = fstree.OpenDir(unix.AT_FDCWD, s.dir); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(s.fd, &stat); err != nil {
		return err
	}
	s.device, s.flags, s.compare = stat.Dev, readFlags(s.fd), s.compare || !fstree.MappingMovesChangeTime(s.dir)

	if s.archive, err = openArchive(seed); err != nil {
		return err
	}
	if s.size, err = s.archive.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	var inside []string
	for _, m := range mounts {
		if rest, ok := strings.CutPrefix(m.Mountpoint, s.dir+"/"); ok {
			inside = append(inside, rest)
		}
	}
	s.index, err = readIndex(io.NewSectionReader(s.archive, 0, s.size), seed.Folders, inside)
	return err
}

// openArchive puts one that came with the setup in a memory file, which only the guest has open.
func openArchive(seed wire.Seed) (*os.File, error) {
	if seed.Path != "" {
		return os.Open(seed.Path)
	}
	fd, err := unix.MemfdCreate("seed", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "the seed")
	_, err = file.Write(seed.Archive)
	return file, err
}

// restore needs every job's process to be gone.
func (s *Seed) restore() error { return s.run(new(seedPass)) }

func (s *Seed) run(p *seedPass) error {
	defer s.index.release()
	p.Seed, p.sources = s, map[*entry]string{}
	if err := p.visitDir(s.fd, s.dir, &s.index.entries[0], true); err != nil {
		return err
	}
	if err := s.outwait(p.newest); err != nil {
		return fmt.Errorf("%s: %w", s.dir, err)
	}
	return nil
}

// outwait returns once the file system's clock has passed ctime. That clock moves in
// ticks, and a change within the tick of a repair would leave the change time as it is.
func (s *Seed) outwait(ctime int64) error {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(200 * time.Microsecond) {
		var stat unix.Stat_t
		if err := unix.Fstat(s.fd, &stat); err != nil || stat.Ctim.Nano() > ctime {
			return err
		} else if time.Now().After(deadline) {
			return errors.New("its clock does not advance")
		} else if err := futimens(s.fd, stat.Atim, stat.Mtim); err != nil {
			return err
		}
	}
}

// seedPass is one walk of the folder, beside the index.
type seedPass struct {
	*Seed
	planting bool
	newest   int64             // the latest change time that it has recorded
	sources  map[*entry]string // a sound name of each file that has several
	buf      []byte
}

// visitDir makes the folder open at fd what the archive has. If its own change
// time is as it was, so are its names and attributes.
func (p *seedPass) visitDir(fd int, shown string, dir *entry, changed bool) error {
	if changed {
		if err := p.unlock(fd); err != nil {
			return fmt.Errorf("%s: %w", shown, err)
		}
		if err := p.removeAdded(fd, dir); err != nil {
			return fmt.Errorf("%s: %w", shown, err)
		}
	}
	children := p.index.children(dir)
	for i := range children {
		e := &children[i]
		name, file := p.index.name(e), e
		if e.linked {
			file = &p.index.entries[e.start]
		}
		if e.kind == kindMount {
			continue
		}
		// A folder must be the very same too, or it could be a mount that a job has moved here.
		var now unix.Stat_t
		same := !p.planting && unix.Fstatat(fd, name, &now, unix.AT_SYMLINK_NOFOLLOW) == nil && now.Dev == p.device && now.Ino == file.inode
		untouched := same && now.Ctim.Nano() == file.ctime
		sameDir := same && e.kind == tar.TypeDir && now.Mode&unix.S_IFMT == unix.S_IFDIR
		intact := untouched && p.sameContent(fd, name, file, now.Size)
		var err error
		if !intact && !sameDir {
			if !changed {
				changed, err = true, p.unlock(fd)
			}
			if err == nil {
				err = p.replace(fd, name, file)
			}
		} else if !untouched {
			err = unix.Fchmodat(fd, name, 0o700, 0)
		}
		if err != nil {
			return fmt.Errorf("%s/%s: %w", shown, name, err)
		}
		if e.linked {
			p.sources[file] = shown + "/" + name
		} else if e.kind == tar.TypeDir {
			if err := p.enter(fd, name, shown+"/"+name, e, !untouched); err != nil {
				return err
			}
		}
	}
	if changed {
		if err := p.finishDir(fd, dir); err != nil {
			return fmt.Errorf("%s: %w", shown, err)
		}
	}
	return nil
}

func (p *seedPass) enter(parent int, name, shown string, dir *entry, changed bool) error {
	fd, err := fstree.OpenDir(parent, name)
	if err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	defer unix.Close(fd)
	return p.visitDir(fd, shown, dir, changed)
}

func (p *seedPass) removeAdded(fd int, dir *entry) error {
	if p.planting {
		return nil
	}
	return fstree.EachName(fd, func(name string) (bool, error) {
		if p.index.has(dir, name) {
			return false, nil
		}
		return true, fstree.Remove(fd, name)
	})
}

func (p *seedPass) replace(dir int, name string, e *entry) error {
	if !p.planting {
		if err := fstree.Remove(dir, name); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return p.create(dir, name, e)
}

// sameContent is for a file whose change time is as it was.
func (p *seedPass) sameContent(dir int, name string, e *entry, size int64) bool {
	if !p.compare || e.kind != tar.TypeReg || size == 0 {
		return true
	}
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	const chunk = 32 << 10
	if p.buf == nil {
		p.buf = make([]byte, 2*chunk)
	}
	for at := int64(0); at < size; at += chunk {
		n := int(min(size-at, chunk))
		have, want := p.buf[:n], p.buf[chunk:chunk+n]
		got, _ := unix.Pread(fd, have, at)
		if _, err := p.archive.ReadAt(want, e.data+at); err != nil || got != n || !bytes.Equal(have, want) {
			return false
		}
	}
	return true
}
