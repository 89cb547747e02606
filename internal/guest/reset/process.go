//go:build linux

package reset

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Process is one that outlasts a reset, and from which commands inherit. It must not
// be dumpable, so that only what is recorded here can be changed from outside.
type Process struct {
	pid   int
	state outsideState
}

type outsideState struct {
	limits               [unix.RLIMIT_RTTIME + 1]unix.Rlimit
	thread               threadState
	oomScore, dumpFilter string
}

// Watch records a process's state.
func Watch(pid int) *Process {
	p := &Process{pid: pid}
	p.state, _ = p.read() // if it fails, so does Unchanged
	return p
}

// Unchanged reports whether the process is in that state, and has no signal waiting.
func (p *Process) Unchanged() bool {
	state, err := p.read()
	status := p.file("status")
	return err == nil && state == p.state &&
		bytes.Contains(status, []byte("\nSigPnd:\t0000000000000000\nShdPnd:\t0000000000000000\n")) &&
		(bytes.Contains(status, []byte("\nState:\tS")) || bytes.Contains(status, []byte("\nState:\tR")))
}

func (p *Process) read() (s outsideState, err error) {
	for resource := range s.limits {
		if err := unix.Prlimit(p.pid, resource, nil, &s.limits[resource]); err != nil {
			return s, err
		}
	}
	if os.Geteuid() == 0 { // these files are root's
		s.oomScore, s.dumpFilter = string(p.file("oom_score_adj")), string(p.file("coredump_filter"))
	}
	s.thread, err = readThread(p.pid)
	return s, err
}

func (p *Process) file(name string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/" + name)
	return data
}
