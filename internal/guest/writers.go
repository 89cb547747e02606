//go:build linux

package main

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/save"
)

// pauseTimeout bounds the wait for processes to stop, which one in a disk's queue does late.
const pauseTimeout = 2 * time.Second

// writers is a [save.Writers]: the jobs' processes, and the guest's own calls.
type writers struct {
	children *children
	// gate is held for reading by a call while it changes files, starts a process or
	// signals one. It comes before a blocking slot.
	gate sync.RWMutex
	// entered and left count those calls.
	entered, left atomic.Uint64
}

func (w *writers) enter() {
	w.gate.RLock()
	w.entered.Add(1)
}

func (w *writers) leave() {
	w.left.Add(1)
	w.gate.RUnlock()
}

// Watch implements [save.Writers].
func (w *writers) Watch() save.Watch {
	left, lastPid, before := w.left.Load(), w.lastPid(), w.children.threads()
	watch := save.Watch{Mapped: map[uint64]bool{}, Written: map[uint64]bool{}}
	watch.Ran = func() bool {
		return slices.ContainsFunc(before, thread.mayRun) || !slices.Equal(before, w.children.threads()) ||
			w.entered.Load() != left || w.lastPid() != lastPid
	}
	if w.entered.Load() != left {
		thread{id: w.children.self}.findWritten(watch.Written)
	}
	mapsRead, filesRead := map[int]bool{}, map[int]bool{}
	for _, t := range before {
		if !mapsRead[t.pid] && !t.dead() { // a first thread that has ended shows nothing
			mapsRead[t.pid] = true
			watch.Blind = errors.Is(t.findMapped(watch.Mapped), fs.ErrPermission) || watch.Blind
		}
		if !filesRead[t.pid] && (t.mayRun() || t.state == 'D') {
			filesRead[t.pid] = true
			t.findWritten(watch.Written)
		}
	}
	return watch
}

// lastPid changes with each new process of a container, even one that the engine starts.
func (w *writers) lastPid() string {
	if w.children.self != 1 {
		return ""
	}
	load, _ := os.ReadFile("/proc/loadavg")
	return string(load[bytes.LastIndexByte(load, ' ')+1:])
}

// Pause implements [save.Writers]. A process stops after its parent and goes on before
// it, so that no shell takes the pause for its user's. One that is stopped already stays so.
// It signals only those of [children.jobPids], which the guest owns.
func (w *writers) Pause() (resume func()) {
	w.gate.Lock()
	var stopped []int
	signalled, refused := map[int]bool{}, map[int]bool{}
	stop := func(inOrder bool) (done bool) {
		awake := map[int]int{} // with its parent
		for _, t := range w.children.threads() {
			if !t.dead() && !t.stopped() && !refused[t.pid] {
				awake[t.pid] = t.parent
			}
		}
		for _, pid := range slices.Sorted(maps.Keys(awake)) {
			if _, parentAwake := awake[awake[pid]]; parentAwake && inOrder {
				continue
			}
			if refused[pid] = unix.Kill(pid, unix.SIGSTOP) != nil; !signalled[pid] {
				signalled[pid], stopped = true, append(stopped, pid)
			}
		}
		return len(awake) == 0
	}
	if !poll(pauseTimeout, func() bool { return stop(true) }) {
		poll(pauseTimeout/10, func() bool { return stop(false) })
	}
	return func() {
		for _, pid := range slices.Backward(stopped) {
			if w.children.owns(pid) {
				_ = unix.Kill(pid, unix.SIGCONT) // it fails if the stop did, or for one that has ended
			}
		}
		w.gate.Unlock()
	}
}
