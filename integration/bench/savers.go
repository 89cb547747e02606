package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/client"
	"github.com/google/uuid"
)

//go:embed saves.py
var savesScript string

const firstRelease = "39824192420101d575f13f68194d5f3b2cfcd151"

// A saver keeps versions of a folder.
type saver interface {
	// run calls a function of saves.py in the folder.
	run(function string, n int) (string, error)
	save() error
	// drop takes the folder away, and restore puts the last save in its place.
	drop() error
	restore() error
	// repository is the folder that has the saves.
	repository() string
	// peak is the most memory that saves have needed so far.
	peak() string
	close()
}

// workspaceSaver is a workspace on a server that saves only when asked.
type workspaceSaver struct {
	ctx context.Context
	*server
	engine *client.Client
	group  cgroup
	held   float64
	done   func()
}

// newWorkspaceSaver serves with the CLI at that path. The first release needs root on Docker 28.
func (b *bench) newWorkspaceSaver(ctx context.Context, cli string) (saver, error) {
	own := b.cli
	b.cli = cli
	c, done, err := b.serve(ctx, "w", "--user=root", "--min-idle=0", "--timeout=1h", "--max-saved-size=32g",
		"--checkpoint-quiet=none", "--checkpoint-interval=none", "--workspace-idle-timeout=none")
	if b.cli = own; err != nil {
		return nil, err
	}
	groups, err := b.cgroups(ctx, 1)
	if err != nil {
		done()
		return nil, err
	}
	return &workspaceSaver{ctx: ctx, server: c, engine: b.api, group: groups[0], done: done}, nil
}

func (w *workspaceSaver) run(function string, n int) (string, error) {
	return execIn(w.ctx, w.server, "w", "python3", "-c", savesScript, function, strconv.Itoa(n))
}

func (w *workspaceSaver) save() error {
	held, err := watch(20*time.Millisecond, func() error {
		_, err := w.Checkpoint(w.ctx, "w")
		return err
	}, func() float64 {
		held, _ := w.group.held() // 0 for a later container
		return held
	})
	w.held = max(w.held, held)
	return err
}

func (w *workspaceSaver) drop() error {
	return w.awaitRemoval(func(ctx context.Context) error {
		_, err := w.Stop(ctx, "w")
		return err
	})
}

// awaitRemoval runs a step that removes the container, and waits until its files are gone:
// while Docker deletes a large volume, it starts no other container.
func (w *workspaceSaver) awaitRemoval(step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), time.Hour)
	defer cancel()
	now, err := w.Get(ctx, "w")
	if err != nil || now.Container == "" {
		return cmp.Or(err, step(ctx))
	}
	info, err := w.engine.ContainerInspect(ctx, now.Container)
	if err := cmp.Or(err, step(ctx)); err != nil {
		return err
	}
	for _, m := range info.Mounts {
		for m.RW && m.Source != "" && err == nil {
			if _, gone := os.Stat(filepath.Dir(m.Source)); gone != nil {
				break
			}
			err = pause(ctx, 100*time.Millisecond)
		}
	}
	return err
}

func (w *workspaceSaver) restore() error {
	_, err := w.Resume(w.ctx, "w")
	return err
}

func (w *workspaceSaver) repository() string { return filepath.Join(w.state, "workspaces") }

func (w *workspaceSaver) peak() string {
	kib, _ := readNumber(fmt.Sprintf("/proc/%d/status", w.pid), "VmHWM:") // it runs
	return fmt.Sprintf("server %s, container %s", mebibytes(kib*1024), mebibytes(w.held))
}

func (w *workspaceSaver) close() {
	_ = w.awaitRemoval(func(ctx context.Context) error { return w.Delete(ctx, "w") }) // else the sweep removes it
	w.done()
}

// pause returns the longest that a process which never stops writing has to wait during one save.
func (w *workspaceSaver) pause() (samples, error) {
	_, err := execIn(w.ctx, w.server, "w", "sh", "-c",
		`setsid python3 -c "$0" writer 0 >/dev/null 2>&1 & until [ -e /tmp/writing ]; do sleep 0.01; done`, savesScript)
	if err == nil {
		_, err = w.Checkpoint(w.ctx, "w")
	}
	if err != nil {
		return nil, err
	}
	text, err := execIn(w.ctx, w.server, "w", "sh", "-c", "cd /tmp; touch enough; until [ -s enough ]; do sleep 0.01; done; cat enough; rm enough writing")
	seconds, parseErr := strconv.ParseFloat(text, 64)
	return samples{seconds}, errors.Join(err, parseErr)
}

// toolSaver is a program on this machine.
type toolSaver struct {
	ctx                   context.Context
	dir                   string // has "files" and "repository"
	saveWith, restoreWith string
	rss                   float64
}

func (b *bench) newToolSaver(ctx context.Context, initWith, saveWith, restoreWith string) (saver, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	t := &toolSaver{ctx: ctx, dir: dir, saveWith: saveWith, restoreWith: restoreWith}
	if err := os.Mkdir(t.files(), 0o755); err != nil {
		return nil, err
	}
	return t, t.sh(initWith)
}

func (b *bench) newGitSaver(ctx context.Context) (saver, error) {
	return b.newToolSaver(ctx, "git init -q && git config gc.auto 0 && git config user.name bench && git config user.email bench@example.com",
		"git add -A && git commit -qm save", "git reset -q --hard")
}

func (b *bench) newResticSaver(ctx context.Context) (saver, error) {
	return b.newToolSaver(ctx, "restic -q init", "restic -q backup .", "restic -q restore latest --target .")
}

func (t *toolSaver) files() string      { return filepath.Join(t.dir, "files") }
func (t *toolSaver) repository() string { return filepath.Join(t.dir, "repository") }

func (t *toolSaver) sh(script string) error {
	usage := filepath.Join(t.dir, "usage")
	cmd := command(t.ctx, "time", "--format=%M", "--output", usage, "sh", "-c", script)
	cmd.Dir, cmd.Env = t.files(), []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.dir, "GIT_DIR=" + t.repository(), "GIT_WORK_TREE=" + t.files(),
		"RESTIC_REPOSITORY=" + t.repository(), "RESTIC_PASSWORD=bench",
	}
	_, err := output(cmd)
	if err == nil && script == t.saveWith {
		var kib float64
		kib, err = readNumber(usage, "")
		t.rss = max(t.rss, kib*1024)
	}
	return err
}

func (t *toolSaver) run(function string, n int) (string, error) {
	cmd := command(t.ctx, "python3", "-c", savesScript, function, strconv.Itoa(n))
	cmd.Dir = t.files()
	return output(cmd)
}

// drop deletes nothing, which is slow, and neither does close: the end of the run does.
func (t *toolSaver) drop() error {
	return errors.Join(os.Rename(t.files(), filepath.Join(t.dir, uuid.NewString())), os.Mkdir(t.files(), 0o755))
}

func (t *toolSaver) save() error    { return t.sh(t.saveWith) }
func (t *toolSaver) restore() error { return t.sh(t.restoreWith) }
func (t *toolSaver) peak() string   { return mebibytes(t.rss) }
func (t *toolSaver) close()         {}

func filesIn(dir string) map[string]fs.FileInfo {
	found := map[string]fs.FileInfo{}
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() { // a merge may remove one meanwhile
			found[path] = info
		}
		return nil
	})
	return found
}

func (b *bench) released(ctx context.Context) (string, error) {
	path, err := output(command(ctx, "hack/released", firstRelease))
	return strings.TrimSpace(path), err
}
