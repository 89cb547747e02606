//go:build linux

// Package modes lets the guest into folders that a job has locked.
//
// The guest has its jobs' uid and no capability, so its only way in is chmod. A
// [Loan] adds permissions for a while, and takes them back unless the job has
// set a mode of its own meanwhile.
package modes

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const permissions = 0o7777

type inode struct{ device, number uint64 }

// folder has one or more loans.
type folder struct {
	inode     inode
	fd        int // O_PATH
	loans     int
	own, lent uint32
	watch     int  // for a chmod that sets the lent mode; -1 if there is none
	chmodded  bool // by a job, since lent was set
}

var (
	mu      sync.Mutex
	folders = map[inode]*folder{}
)

// Loan is a set of permissions on one folder. A nil Loan is none.
type Loan struct{ folder *folder }

// Lend gives the owner's permissions in bits to a folder, and follows no link.
// Loans of one folder may overlap: all their bits stay until the last is returned.
func Lend(dirfd int, name string, bits uint32) (*Loan, error) {
	fd, err := unix.Openat(dirfd, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		unix.Close(fd)
		return nil, err
	}
	id, mode := inode{stat.Dev, stat.Ino}, stat.Mode&permissions
	f := folders[id]
	if f == nil {
		f = &folder{inode: id, fd: fd, own: mode, lent: mode, watch: -1}
		folders[id] = f
	} else {
		unix.Close(fd)
	}
	f.loans++
	if err := f.add(mode, bits); err != nil {
		f.release()
		return nil, err
	}
	return &Loan{f}, nil
}

// Needed reports whether a folder with this stat lacks any of bits, or has them only on loan.
func Needed(stat *unix.Stat_t, bits uint32) bool { return Own(stat)&bits != bits }

// Own returns the mode in stat without what is on loan.
func Own(stat *unix.Stat_t) uint32 {
	mu.Lock()
	defer mu.Unlock()
	if f := folders[inode{stat.Dev, stat.Ino}]; f != nil && f.isLent(stat.Mode&permissions) {
		return stat.Mode&^permissions | f.own
	}
	return stat.Mode
}

// Return ends the loan. Further calls do nothing.
func (l *Loan) Return() {
	if l == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if l.folder != nil {
		l.folder.release()
		l.folder = nil
	}
}

// isLent reports whether mode is still the guest's doing.
func (f *folder) isLent(mode uint32) bool {
	readEvents(nil)
	return mode == f.lent && !f.chmodded
}

func (f *folder) add(mode, bits uint32) error {
	if !f.isLent(mode) {
		f.own, f.lent, f.chmodded = mode, mode, false
	}
	if mode&bits == bits {
		return nil
	}
	if f.watch < 0 && f.chmod(mode|bits|unix.S_IRUSR) == nil { // only a readable folder can be watched
		f.watch = addWatch(f.path())
	}
	err := f.chmod(mode | bits)
	readEvents(f)
	return err
}

func (f *folder) release() {
	if f.loans--; f.loans > 0 {
		return
	}
	var stat unix.Stat_t
	if f.lent != f.own && unix.Fstat(f.fd, &stat) == nil && f.isLent(stat.Mode&permissions) {
		_ = f.chmod(f.own) // the same call has just been allowed
	}
	removeWatch(f.watch)
	unix.Close(f.fd)
	delete(folders, f.inode)
}

func (f *folder) chmod(mode uint32) error {
	err := unix.Chmod(f.path(), mode)
	if err == nil {
		f.lent = mode
	}
	return err
}

// path names the folder wherever it is moved. An O_PATH descriptor takes no fchmod.
func (f *folder) path() string { return "/proc/self/fd/" + strconv.Itoa(f.fd) }
