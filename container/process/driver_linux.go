package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/guestbin"
)

// machine is a [driver.Driver].
type machine struct {
	dir     string
	info    driver.Info
	program *os.File // the guest, in memory, so that no file of it can be left behind

	mu       sync.Mutex
	children map[string]*child
}

func open(dir string) (driver.Driver, error) {
	dir, err := filepath.Abs(cmp.Or(dir, os.TempDir()))
	if err != nil {
		return nil, err
	}
	var name unix.Utsname
	var system unix.Sysinfo_t
	if err := cmp.Or(unix.Uname(&name), unix.Sysinfo(&system)); err != nil {
		return nil, err
	}
	return &machine{dir: dir, children: map[string]*child{}, info: driver.Info{
		Name: "process", Version: unix.ByteSliceToString(name.Release[:]), Endpoint: dir, Bare: true,
		CPUs: runtime.NumCPU(), Memory: int64(system.Totalram) * int64(system.Unit),
	}}, nil
}

func (m *machine) Info() driver.Info { return m.info }

func (m *machine) Ping(context.Context) error { return nil }

func (m *machine) Prepare(context.Context, driver.ImageRequest) (driver.Image, error) {
	image := driver.Image{OS: runtime.GOOS, Arch: runtime.GOARCH}
	build, err := guestbin.Load(image.Arch)
	if err != nil {
		return image, err
	}
	code, err := build.Bytes()
	if err != nil {
		return image, err
	}
	if m.program, err = inMemory(code); err != nil {
		return image, fmt.Errorf("load the guest: %w", err)
	}
	return image, nil
}

// inMemory returns a file that holds code and is open only for reading, as exec needs.
func inMemory(code []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("warmpool-guest", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "guest")
	defer file.Close()
	if _, err := file.Write(code); err != nil {
		return nil, err
	}
	return os.Open(ownPath(file))
}

func ownPath(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }

func (m *machine) Create(context.Context, *driver.Plan) (string, error) {
	id := "warmpool-" + uuid.NewString()
	c, err := start(ownPath(m.program), filepath.Join(m.dir, id))
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.children[id] = c
	return id, nil
}

func (m *machine) child(id string) *child {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.children[id]
}

func (m *machine) Dial(ctx context.Context, id, _ string) (io.ReadWriteCloser, error) {
	if c := m.child(id); c != nil && c.dialled.CompareAndSwap(false, true) {
		return c, nil
	}
	return nil, cmp.Or(m.Check(ctx, id), errors.New("a process has only one stream"))
}

func (m *machine) Check(_ context.Context, id string) error {
	if c := m.child(id); c != nil {
		return c.check()
	}
	return fmt.Errorf("%w: it ended with its host", driver.ErrStopped)
}

func (m *machine) Remove(ctx context.Context, id string) error {
	m.mu.Lock()
	c := m.children[id]
	delete(m.children, id)
	m.mu.Unlock()
	if c == nil {
		return nil
	}
	return c.stop(ctx)
}

// Prune has nothing to do: each guest cleans up after itself when its host dies.
func (m *machine) Prune(context.Context) (driver.Pruned, error) { return driver.Pruned{}, nil }

func (m *machine) Close() error {
	if m.program == nil {
		return nil
	}
	return m.program.Close()
}
