//go:build linux

package main

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/disk"
	"github.com/warmpool/warmpool/internal/guest/save"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// boundDisk limits the folders that a save covers.
func (g *guest) boundDisk(limit int64, trees []save.Tree, mounts []string) {
	folders := disk.Folders{Mounts: mounts}
	for _, tree := range trees {
		folders.Roots = append(folders.Roots, tree.Dir)
		if tree.Name == layer.Workdir {
			g.ownWorkdir = tree.Dir
		}
	}
	g.disk = disk.New(diskGuest{g.children, g.blocking}, folders)
	g.disk.Set(limit)
}

// hitDiskLimit reports whether a command that is not yet settled has run into the limit since begun.
func (g *guest) hitDiskLimit(p *process, begun time.Time) bool {
	g.children.mu.Lock()
	written := p.written
	p.written = 0 // an interpreter is asked after each cell
	g.children.mu.Unlock()
	return g.disk.Ended(disk.ID(p.tag), begun, written)
}

// diskGuest is a [disk.Guest]. A command's ID is its tag. Processes that have shed
// their tag and outlived their command go by their session, which is smaller than any tag.
type diskGuest struct {
	children *children
	blocking chan struct{}
}

func (w diskGuest) CPUTime() time.Duration { return w.children.cpuTime() }

// Running counts a command that is being launched.
func (w diskGuest) Running() bool {
	if !w.children.launching.TryLock() {
		return true
	}
	defer w.children.launching.Unlock()
	return w.children.anyLeft()
}

func (w diskGuest) Blocking(work func()) {
	w.blocking <- struct{}{}
	defer func() { <-w.blocking }()
	work()
}

func (w diskGuest) Commands() map[disk.ID]disk.Command {
	c := w.children
	c.mu.Lock()
	defer c.mu.Unlock()
	commands := map[disk.ID]disk.Command{}
	for _, p := range c.commands {
		commands[disk.ID(p.tag)] = disk.Command{Written: p.written}
	}
	for _, pid := range c.jobPids() {
		if id, ours := w.identify(pid); ours {
			command := commands[id]
			stat, _ := readStat(pid)
			command.Pids, command.System = append(command.Pids, pid), command.System+stat.system
			commands[id] = command
		}
	}
	return commands
}

// identify leaves another user's processes to that user's guest.
func (w diskGuest) identify(pid int) (id disk.ID, ours bool) {
	if p := w.children.commandOf(pid); p != nil {
		return disk.ID(p.tag), true
	}
	const maxPid = 1 << 22
	tag := tagOf(pid)
	if guest := tag >> 32; tag == 0 || guest > 0 && guest <= maxPid {
		return disk.ID(tag), guest == uint64(w.children.self)
	}
	session, err := unix.Getsid(pid)
	return disk.ID(session), err == nil && session > 1
}

// Kill goes through children.signal, and so reaches only what the guest owns.
func (w diskGuest) Kill(id disk.ID) {
	c := w.children
	tree := &process{tag: uint64(id), pid: int(id)} // one of the two matches
	if id>>32 > 0 {
		tree.pid = -1
	}
	c.mu.Lock()
	if i := slices.IndexFunc(c.commands, func(p *process) bool { return p.tag == tree.tag }); i >= 0 {
		tree = c.commands[i]
	}
	c.mu.Unlock()
	c.kill(tree)
}
