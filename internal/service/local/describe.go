package local

import (
	"fmt"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// describeAll never returns nil, so that an empty list is [] in any JSON encoder.
func describeAll[T, D any](items []T, describe func(T) D) []D {
	described := make([]D, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

func describeWorkspace(w *pool.Workspace) api.Workspace {
	info := w.Info()
	return api.Workspace{
		Name: info.Name, State: string(info.State), Pool: info.Pool, Image: info.Image, Container: info.ContainerID, Cwd: api.EscapeName(w.Shell().Dir),
		IdleTimeout: api.Duration(info.IdleTimeout), MaxLifetime: api.Duration(info.MaxLifetime), Temporary: info.Temporary,
		CreatedAt: info.CreatedAt.UTC(), UsedAt: info.UsedAt.UTC(),
		SavedAt: info.SavedAt.UTC(), SavedBytes: info.SavedBytes, SaveError: errorText(info.SaveErr),
	}
}

func describeSnapshot(s pool.Snapshot) api.Snapshot {
	return api.Snapshot{Name: s.Name, Pool: s.Pool, Image: s.Image, CreatedAt: s.CreatedAt.UTC(), Bytes: s.Bytes}
}

func describeChange(c pool.Change) api.Change {
	return api.Change{Kind: c.Kind, Path: api.EscapeName(c.Path)}
}

func describeCheck(r pool.CheckReport) api.CheckReport {
	return api.CheckReport{Workspaces: r.Workspaces, Snapshots: r.Snapshots, Damaged: describeAll(r.Damaged, func(d pool.Damage) api.Damage {
		return api.Damage{Name: api.EscapeName(d.Name), Snapshot: d.Snapshot, Error: api.EscapeName(errorText(d.Err))}
	})}
}

func describePool(name string, p *pool.Pool) api.PoolStatus {
	stats := p.Stats()
	destroyed := make(map[string]int64, len(stats.Destroyed))
	for cause, count := range stats.Destroyed {
		destroyed[string(cause)] = count
	}
	return api.PoolStatus{
		Name: name, Image: p.Info().Spec.Image, ImageID: p.Info().ImageID,
		Size: stats.Size, Idle: stats.Idle, Leased: stats.Leased, Waiting: stats.Waiting,
		Acquired: stats.Acquired, Refused: stats.Refused, WaitMS: stats.WaitTime.Milliseconds(), Created: stats.Created, CreateFailures: stats.CreateFailures,
		Destroyed: destroyed, Error: errorText(stats.CreateErr),
	}
}

func describeProcess(p container.Process) api.Process {
	described := api.Process{
		ID: p.ID, Cmd: p.Args, StartedAt: p.Started.UTC(), Status: p.Status, Signal: p.Signal, Limit: p.Limit,
		OutputBytes: p.OutputBytes, EndedBy: p.EndedBy,
	}
	if p.Status != container.StatusRunning && p.Status != container.StatusUnknown {
		described.ExitCode = &p.ExitCode
	}
	return described
}

func describeFile(info fs.FileInfo) api.FileInfo {
	kind := "other"
	switch info.Mode().Type() {
	case 0:
		kind = "file"
	case fs.ModeDir:
		kind = "dir"
	case fs.ModeSymlink:
		kind = "symlink"
	}
	return api.FileInfo{
		Name: api.EscapeName(info.Name()), Type: kind, Size: info.Size(),
		Mode: fmt.Sprintf("%03o", uint32(info.Mode().Perm())), ModTime: info.ModTime().UTC(),
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
