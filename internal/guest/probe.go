//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runProbe answers one of the questions that [wire.ModeProbe] lists.
func runProbe(question, subject string, rest []string) error {
	switch question {
	case wire.ProbeFiles:
		if info, err := os.Stat(subject); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is not a folder", subject)
		}
		dir, err := workingDir("self")
		if fmt.Printf("%q\n", dir); holdsFiles(subject) {
			fmt.Print("files")
		}
		return err
	case wire.ProbeUsers:
		content, err := readAccounts(subject)
		fmt.Printf("%s", content)
		return err
	case wire.ProbeReach:
		timeout, err := time.ParseDuration(subject)
		if err != nil || len(rest)%2 != 0 {
			return errors.New("want a time, and pairs of a host and a port")
		}
		printReached(timeout, rest)
		return nil
	case wire.ProbePids:
		most, err := strconv.Atoi(subject)
		if err != nil {
			return err
		}
		return printPidsLeft(most)
	}
	return fmt.Errorf("unknown probe %q", question)
}

func printMounts() error {
	mounts, err := mountinfo.GetMounts(nil)
	for _, m := range mounts {
		if info, err := os.Stat(m.Mountpoint); err != nil || info.IsDir() {
			fmt.Printf("%q\n", m.Mountpoint)
		}
	}
	return err
}

// printConnects prints the pid of each `guest connect`. No job has its uid.
func printConnects() error {
	pids, err := listPids()
	for _, pid := range pids {
		args, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline") // it may have ended
		if string(args) == wire.GuestPath+"\x00"+wire.ModeConnect+"\x00" && isConnect(pid) {
			fmt.Println(pid)
		}
	}
	return err
}

// holdsFiles assumes so of a folder that it cannot read.
func holdsFiles(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return !errors.Is(err, io.EOF)
}

func printReached(timeout time.Duration, hostsAndPorts []string) {
	var dials sync.WaitGroup
	for pair := range slices.Chunk(hostsAndPorts, 2) {
		dials.Go(func() {
			host, port := os.ExpandEnv(pair[0]), os.ExpandEnv(pair[1])
			if net.ParseIP(host) == nil {
				return
			}
			if conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, port), timeout); err == nil {
				fmt.Println(conn.RemoteAddr())
				_ = conn.(*net.TCPConn).SetLinger(0) // a socket in TIME_WAIT would fail the first reset
				conn.Close()
			}
		})
	}
	dials.Wait()
}

// printPidsLeft finds a limit that no file shows, by running into it. Its
// children exit at once, and hold their pids as zombies until it reaps them.
func printPidsLeft(most int) error {
	startThreads()
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	left := len(threads) // jobs will have this program's pids too
	var errno unix.Errno
	for left <= most && errno == 0 {
		if _, errno = forkZombie(); errno == 0 {
			left++
		}
	}
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	switch errno {
	case 0:
		return nil
	case unix.EAGAIN:
		fmt.Print(left)
		return nil
	default:
		return fmt.Errorf("fork: %w", errno)
	}
}

// forkZombie must not enter the runtime, of which the child has no threads.
//
//go:nosplit
//go:norace
func forkZombie() (int, unix.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_VFORK|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
	return int(pid), errno
}
