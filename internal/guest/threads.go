//go:build linux

package main

import (
	"bufio"
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// thread is a sample of one. It has run between two samples if they differ.
type thread struct {
	pid, id, parent int
	state           byte
	switches        int
}

func (t thread) dead() bool    { return t.state == 'Z' || t.state == 'X' }
func (t thread) stopped() bool { return t.state == 'T' || t.state == 't' }

// mayRun reports whether it can run with no change to its sample. gVisor counts no switches.
func (t thread) mayRun() bool { return t.state == 'R' || onGVisor() && !t.dead() && !t.stopped() }

func (t thread) dir() string { return "/proc/" + strconv.Itoa(t.id) }

// threads samples those of the jobs.
func (c *children) threads() (all []thread) {
	for _, pid := range c.jobPids() {
		dir := "/proc/" + strconv.Itoa(pid) + "/task/"
		ids, _ := os.ReadDir(dir)
		for _, id := range ids {
			t := thread{pid: pid, state: 'X'}
			t.id, _ = strconv.Atoi(id.Name())
			status, _ := os.ReadFile(dir + id.Name() + "/status")
			for line := range strings.Lines(string(status)) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
				switch key {
				case "State":
					t.state = value[0]
				case "PPid":
					t.parent, _ = strconv.Atoi(value)
				case "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches":
					n, _ := strconv.Atoi(value)
					t.switches += n
				}
			}
			all = append(all, t)
		}
	}
	return all
}

// findMapped adds the inodes that its process can write through a shared mapping.
func (t thread) findMapped(inodes map[uint64]bool) error {
	file, err := os.Open(t.dir() + "/maps")
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		// ADDRESSES PERMISSIONS OFFSET DEVICE INODE PATH
		if _, rest, _ := bytes.Cut(lines.Bytes(), []byte(" ")); len(rest) < 4 || rest[3] != 's' {
			continue
		}
		fields := strings.SplitN(lines.Text(), " ", 6)
		var stat unix.Stat_t
		// A mapping can be made writable if its file was opened so.
		if len(fields) < 6 || unix.Lstat(t.dir()+"/map_files/"+fields[0], &stat) == nil && stat.Mode&unix.S_IWUSR == 0 && fields[1][1] != 'w' {
			continue
		}
		inode, _ := strconv.ParseUint(fields[4], 10, 64)
		if inodes[inode] = true; unix.Stat(strings.TrimSpace(fields[5]), &stat) == nil { // an overlay has two numbers for a file
			inodes[stat.Ino] = true
		}
	}
	return lines.Err()
}

// findWritten adds the inodes that its process has open for writing.
func (t thread) findWritten(inodes map[uint64]bool) {
	open, _ := os.ReadDir(t.dir() + "/fd")
	for _, fd := range open {
		var link, file unix.Stat_t
		if name := t.dir() + "/fd/" + fd.Name(); unix.Lstat(name, &link) == nil && link.Mode&unix.S_IWUSR != 0 && unix.Stat(name, &file) == nil {
			inodes[file.Ino] = true
		}
	}
}
