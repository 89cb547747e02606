package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/warmpool/warmpool/internal/service/api"
)

// implementations has one for each of [api.Operations].
var implementations = []implementation{
	action(api.OpReadFile, sandbox.readFile),
	action(api.OpWriteFile, sandbox.writeFile),
	action(api.OpRemoveFile, sandbox.removeFile),
	op(api.OpStat, sandbox.stat),
	op(api.OpLstat, sandbox.lstat),
	op(api.OpReadLink, sandbox.readLink),
	action(api.OpRename, sandbox.rename),
	op(api.OpReadDir, sandbox.readDir),
	action(api.OpReadTar, sandbox.readTar),
	action(api.OpWriteTar, sandbox.writeTar),
	op(api.OpStart, sandbox.start),
	op(api.OpProcesses, sandbox.processes),
	op(api.OpOutput, sandbox.output),
	action(api.OpWriteStdin, sandbox.writeStdin),
	action(api.OpSignal, sandbox.signal),
	op(api.OpWait, sandbox.wait),
	op(api.OpInterpreters, sandbox.interpreters),
	action(api.OpInterruptCell, sandbox.interruptCell),
	action(api.OpRestartInterpreter, sandbox.restartInterpreter),
	action(api.OpRemoveInterpreter, sandbox.removeInterpreter),
}

func (s sandbox) readFile(ctx context.Context, in api.ReadFileArgs) error {
	return s.onPath(in.Path, func(t target, path string) error {
		if in.Offset == 0 && in.Length == 0 {
			return t.ReadTo(ctx, path, in.To)
		}
		_, err := t.ReadRange(ctx, path, in.Offset, cmp.Or(in.Length, -1), in.To)
		return err
	})
}

func (s sandbox) readLink(ctx context.Context, path string) (link api.Link, err error) {
	err = s.onPath(path, func(t target, path string) error {
		target, err := t.ReadLink(ctx, path)
		link.Target = api.EscapeName(target)
		return err
	})
	return link, err
}

func (s sandbox) rename(ctx context.Context, in api.RenameArgs) error {
	return s.onPath(in.Path, func(t target, path string) error { return t.Rename(ctx, path, api.UnescapeName(in.To)) })
}

func (s sandbox) writeFile(ctx context.Context, in api.WriteFileArgs) error {
	if in.Mode != in.Mode.Perm() {
		return invalid(fmt.Errorf("mode %o: want 777 at most", uint32(in.Mode)))
	}
	return s.onPath(in.Path, func(t target, path string) error { return t.WriteFrom(ctx, path, in.From, in.Mode) })
}

func (s sandbox) removeFile(ctx context.Context, in api.RemoveArgs) error {
	return s.onPath(in.Path, func(t target, path string) error {
		if in.Recursive {
			return t.RemoveAll(ctx, path)
		}
		return t.Remove(ctx, path)
	})
}

func (s sandbox) stat(ctx context.Context, path string) (api.FileInfo, error) {
	return s.describe(ctx, path, target.Stat)
}

func (s sandbox) lstat(ctx context.Context, path string) (api.FileInfo, error) {
	return s.describe(ctx, path, target.Lstat)
}

func (s sandbox) describe(ctx context.Context, path string, stat func(target, context.Context, string) (fs.FileInfo, error)) (described api.FileInfo, err error) {
	err = s.onPath(path, func(t target, path string) error {
		info, err := stat(t, ctx, path)
		if err == nil {
			described = describeFile(info)
		}
		return err
	})
	return described, err
}

func (s sandbox) readDir(ctx context.Context, path string) (list api.FileList, err error) {
	err = s.onPath(path, func(t target, path string) error {
		entries, err := t.ReadDir(ctx, path)
		list.Files = describeAll(entries, func(entry fs.DirEntry) api.FileInfo {
			info, _ := entry.Info() // it came with the listing, and cannot fail
			return describeFile(info)
		})
		return err
	})
	return list, err
}

func (s sandbox) readTar(ctx context.Context, in api.ReadArgs) error {
	return s.onPath(in.Path, func(t target, path string) error { return t.ReadTar(ctx, path, in.To) })
}

func (s sandbox) writeTar(ctx context.Context, in api.WriteTarArgs) error {
	return s.onPath(in.Path, func(t target, path string) error { return t.WriteTar(ctx, path, in.From) })
}

func (s sandbox) start(ctx context.Context, e api.Exec) (api.Process, error) {
	switch err := e.Validate(); {
	case err != nil:
		return api.Process{}, invalid(err)
	case !e.Stdin.IsZero() || e.Terminal != nil || e.User != "":
		return api.Process{}, invalid(errors.New("a background command takes no terminal or user, and no stdin until it has started"))
	case e.CPUTime > 0 || e.Expect != nil || e.DetachAfter > 0:
		return api.Process{}, invalid(errors.New("a background command takes neither cpu_time nor expect nor detach_after"))
	case e.MaxOutput != 0 || e.Keep != nil:
		return api.Process{}, invalid(errors.New("a background command takes neither max_output nor keep: the last MiB of its output is kept"))
	}
	t, err := s.find()
	if err != nil {
		return api.Process{}, notRun(err)
	}
	cmd := e.ToCmd(api.Streams{})
	if e.KeepShell {
		cmd.State = t.Shell()
	}
	p, err := t.Start(ctx, cmd)
	if err != nil {
		return api.Process{}, classify(err)
	}
	started := describeProcess(p)
	started.Notice = t.Notice()
	return started, nil
}

func (s sandbox) processes(ctx context.Context, _ struct{}) (api.ProcessList, error) {
	list := api.ProcessList{Processes: []api.Process{}}
	err := s.on(func(t target) error {
		processes, err := t.Processes(ctx)
		list.Processes = describeAll(processes, describeProcess)
		return err
	})
	return list, err
}

func (s sandbox) output(ctx context.Context, in api.OutputArgs) (described api.Output, err error) {
	if in.Offset < 0 {
		return described, invalid(fmt.Errorf("offset %d: want 0 or more", in.Offset))
	}
	err = s.on(func(t target) error {
		out, err := t.Output(ctx, in.ID, in.Offset, in.Wait)
		described = api.Output{Offset: out.Offset, Data: out.Data, Done: out.Done}
		return err
	})
	return described, err
}

func (s sandbox) writeStdin(ctx context.Context, in api.StdinArgs) error {
	return s.on(func(t target) error { return t.WriteStdin(ctx, in.ID, in.Input.Data, in.Input.End) })
}

func (s sandbox) signal(ctx context.Context, in api.SignalArgs) error {
	err := s.on(func(t target) error { return t.Signal(ctx, in.ID, in.Signal.Signal) })
	if errors.Is(err, syscall.EINVAL) { // only the guest knows its kernel's signals
		return invalid(err)
	}
	return err
}

func (s sandbox) wait(ctx context.Context, id int) (described api.Process, err error) {
	err = s.on(func(t target) error {
		p, err := t.Wait(ctx, id)
		if err == nil {
			described = describeProcess(p)
		}
		return err
	})
	return described, err
}
