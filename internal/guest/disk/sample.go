//go:build linux

package disk

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ID names a command: a first process and all that descend from it.
type ID uint64

// finished stands for the uploads and for the commands that have ended, none of which can be killed.
const finished ID = 0

// Command is what the guest knows of one.
type Command struct {
	Pids []int
	// Written is the bytes of files that its reaped processes have changed.
	Written int64
	// System is the processor time that it has spent in the kernel.
	System time.Duration
}

// sample is what the commands had done by one moment.
type sample struct {
	commands map[ID]work
	files    map[inode]*openFile
	turnover int // see Bound
}

type work struct {
	written int64 // bytes of files that it has changed, anywhere but in memory
	sent    int64 // bytes that it has passed to write, files or not
	system  time.Duration
}

// openFile is a file in the folders that a command has open.
type openFile struct {
	allocated int64
	deleted   bool
	writers   []ID
}

func takeSample(folders Folders, commands map[ID]Command) sample {
	s := sample{commands: map[ID]work{}, files: map[inode]*openFile{}}
	for id, command := range commands {
		total := work{written: command.Written, system: command.System}
		for _, pid := range command.Pids {
			proc := "/proc/" + strconv.Itoa(pid)
			counters, _ := os.ReadFile(proc + "/io") // it has ended, or the kernel does not count
			total.written += counter(counters, "\nwrite_bytes: ")
			total.sent += counter(counters, "\nwchar: ")
			s.addFiles(folders, id, proc+"/fd/")
		}
		s.commands[id] = total
	}
	return s
}

func counter(text []byte, label string) int64 {
	_, rest, _ := bytes.Cut(text, []byte(label))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	n, _ := strconv.ParseInt(string(digits), 10, 64)
	return n
}

func (s sample) addFiles(folders Folders, id ID, dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := dir + entry.Name()
		var file, link unix.Stat_t
		// A deleted file's link still shows where it was.
		if target, err := os.Readlink(name); err != nil || !folders.contain(target) ||
			unix.Stat(name, &file) != nil || file.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		key := inode{file.Dev, file.Ino}
		if s.files[key] == nil {
			s.files[key] = &openFile{allocated: file.Blocks * blockSize, deleted: file.Nlink == 0}
		}
		if unix.Lstat(name, &link) == nil && link.Mode&unix.S_IWUSR != 0 { // the link's mode is the descriptor's
			s.files[key].writers = append(s.files[key].writers, id)
		}
	}
}

// deletedBytes returns what is allocated to files that no walk finds.
func (s sample) deletedBytes() (total int64) {
	for _, file := range s.files {
		if file.deleted {
			total += file.allocated + entryCost
		}
	}
	return total
}

// include adds the files that were opened after s, as later first saw them.
func (s sample) include(later sample) {
	for key := range s.files {
		if later.files[key] == nil {
			delete(s.files, key) // its number may be used again
		}
	}
	for key, file := range later.files {
		if s.files[key] == nil {
			s.files[key] = file
		}
	}
}
