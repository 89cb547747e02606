package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/workspace/store"
	"github.com/warmpool/warmpool/pool"
)

// The names of temporary folders start so. The janitor removes no other.
const (
	privateDirPrefix = "warmpool-"
	mcpNamePrefix    = "mcp-"
)

const (
	// releaseTimeout bounds one attempt to get a folder's workspaces off the engine.
	releaseTimeout = 20 * time.Second
	// janitorAttempts are made with a pause that doubles from a second.
	janitorAttempts = 7
)

// tempFolder is a folder that must not outlast its process.
type tempFolder struct {
	Path string
	// StateDir has the process's temporary workspaces. It may be Path, within it, or elsewhere.
	StateDir string
	// Claims is false for an engine on which a workspace ends with its container.
	Claims, Podman bool
}

func newTempFolder(path string, cfg pool.ManagerConfig) tempFolder {
	engine, claims := cfg.Pools[pool.DefaultPool].Engine.(docker.Engine)
	return tempFolder{Path: path, StateDir: cfg.StateDir, Claims: claims, Podman: engine.Podman}
}

// remove first releases the claims of the temporary workspaces, which a prune does
// only while their state folder exists and is unlocked. If that fails, the folder stays.
func (f tempFolder) remove(ctx context.Context) error {
	if !f.Claims || !hasWorkspaces(f.StateDir) {
		return os.RemoveAll(f.Path)
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	var engine container.Engine = docker.Engine{Podman: f.Podman}
	if _, err := pool.Prune(ctx, engine); err != nil {
		return fmt.Errorf("remove the workspaces of %s: %w", f.StateDir, err)
	}
	if err := os.RemoveAll(f.Path); err != nil || hasWorkspaces(f.StateDir) {
		return err
	}
	// The first prune spares a folder that another process is just looking into.
	_, err := pool.Prune(ctx, engine, f.StateDir)
	return err
}

// hasWorkspaces counts those that are yet to leave the engine, too.
func hasWorkspaces(stateDir string) bool {
	present, _ := os.ReadDir(filepath.Join(stateDir, string(store.Workspaces)))
	removed, _ := os.ReadDir(filepath.Join(stateDir, string(store.Removed)))
	return len(present)+len(removed) > 0
}

func (f tempFolder) exists() bool {
	_, err := os.Lstat(f.Path)
	return !errors.Is(err, fs.ErrNotExist)
}

// startJanitor has a copy of this program remove f if this process does not, as
// after a SIGKILL. The copy is in a session of its own, and shares no stdio with it.
// Call dismiss after the attempt to remove f.
func (a *app) startJanitor(f tempFolder) (dismiss func()) {
	if a.executable == "" {
		return func() {}
	}
	cmd := exec.Command(a.executable, "janitor")
	cmd.SysProcAttr = detached()
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		err = json.MarshalWrite(pipe, f)
	}
	if err != nil {
		a.say("if this process is killed, its temporary workspaces stay until the next prune: %v", err)
		return func() {}
	}
	return func() {
		if pipe.Close(); !f.exists() {
			_ = cmd.Wait() // it ends at once, and has nothing to report
		}
	}
}

func (a *app) janitorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "janitor", Hidden: true, Args: cobra.NoArgs,
		Short: "Clean up after the warmpool that started it, once stdin ends",
		RunE:  func(cmd *cobra.Command, _ []string) error { return janitor(cmd.Context(), a.stdin) },
	}
}

func janitor(ctx context.Context, parent io.Reader) error {
	var f tempFolder
	if err := json.UnmarshalDecode(jsontext.NewDecoder(parent), &f); err != nil {
		return fmt.Errorf("janitor is for warmpool's own use: %w", err)
	}
	if name := filepath.Base(f.Path); !strings.HasPrefix(name, privateDirPrefix) && !strings.HasPrefix(name, mcpNamePrefix) {
		return fmt.Errorf("%q is not a temporary folder of warmpool's", f.Path)
	}
	ended := make(chan struct{})
	go func() { // a read of stdin cannot be interrupted
		defer close(ended)
		_, _ = io.Copy(io.Discard, parent)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
		return ctx.Err()
	}

	var err error
	for attempt := 0; attempt < janitorAttempts && f.exists(); attempt++ {
		if err = f.remove(ctx); err == nil {
			break
		}
		select {
		case <-time.After(time.Second << attempt):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
