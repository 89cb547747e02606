package workspace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/workspace/store"
)

// The values of [container.Process.EndedBy].
const (
	endedByStop     = "stop"
	endedByIdle     = wire.ExpiredIdle
	endedByLifetime = wire.ExpiredLifetime
	endedByEviction = "eviction"
	endedByShutdown = "shutdown"
	endedByUpgrade  = "upgrade"
	endedByRestore  = "restore"
	endedByResume   = "resume"
	endedByLoss     = "container_lost"
)

// maxProcesses is how many a record has of the present container, and of all earlier ones.
const maxProcesses = 32

// Started records a new background process, so that its id is never used again.
// Call it within Use.
func (w *Workspace) Started(p container.Process) {
	w.observe(p)
	w.flushSoon("a process's id")
}

// observe notes what the present container says of its processes.
func (w *Workspace) observe(seen ...container.Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := slices.Clone(w.record.Processes)
	for _, p := range seen {
		w.record.LastProcess = max(w.record.LastProcess, p.ID)
		if w.session == nil || len(w.record.Ended) > 0 && p.ID <= w.record.Ended[len(w.record.Ended)-1].ID {
			continue // its container has gone since
		}
		i, found := slices.BinarySearchFunc(known, p.ID, func(q store.Process, id int) int { return cmp.Compare(q.ID, id) })
		if !found {
			known = slices.Insert(known, i, store.Process{})
		}
		known[i] = store.Process{
			ID: p.ID, Args: p.Args, StartedAt: p.Started, OutputBytes: p.OutputBytes,
			Status: string(p.Status), ExitCode: p.ExitCode, Signal: p.Signal, Limit: string(p.Limit), EndedBy: cmp.Or(p.EndedBy, known[i].EndedBy),
		}
	}
	for len(known) > maxProcesses { // as in the guest, the oldest that has ended goes first
		oldest := max(slices.IndexFunc(known, func(p store.Process) bool { return !isRunning(p) }), 0)
		known = slices.Delete(known, oldest, oldest+1)
	}
	w.record.Processes = known
}

func isRunning(p store.Process) bool { return p.Status == string(container.StatusRunning) }

// listProcesses asks the present container.
func (w *Workspace) listProcesses(ctx context.Context, c Container) ([]container.Process, error) {
	list, err := c.Processes(ctx)
	w.observe(list...)
	return list, err
}

// endProcesses ends them all, and stores how each ended and what it wrote. It needs w.changing.
func (w *Workspace) endProcesses(ctx context.Context, c Container, why string) error {
	if _, err := w.listProcesses(ctx, c); err != nil {
		return err
	}
	w.locked(func() {
		w.record.Processes = slices.Clone(w.record.Processes)
		for i, p := range w.record.Processes {
			if isRunning(p) {
				w.record.Processes[i].EndedBy = why
			}
		}
	})
	if err := c.EndProcesses(context.WithoutCancel(ctx), stopGrace); err != nil {
		return err
	}
	list, err := w.listProcesses(ctx, c)
	for _, p := range list[max(len(list)-maxProcesses, 0):] {
		if p.OutputBytes == 0 {
			continue
		}
		out, err := c.Output(ctx, p.ID, 0, false)
		if err != nil {
			return err
		}
		p.OutputBytes = out.Offset + int64(len(out.Data))
		w.observe(p)
		_ = w.entry.WriteOutput(p.ID, out.Data) // it is logged, and a reader learns that the output is gone
	}
	return err
}

// archiveProcesses is for a container that is gone, or about to be. What was last
// seen running may have ended in any way since.
func archiveProcesses(r *store.Record, why string) {
	ended := slices.Clone(r.Ended)
	for _, p := range r.Processes {
		if isRunning(p) {
			p.Status, p.EndedBy = string(container.StatusUnknown), why
		}
		ended = append(ended, p)
	}
	r.Processes, r.Ended = nil, ended[max(len(ended)-maxProcesses, 0):]
}

func describe(p store.Process) container.Process {
	return container.Process{
		ID: p.ID, Args: p.Args, Started: p.StartedAt, OutputBytes: p.OutputBytes,
		Status: container.Status(p.Status), ExitCode: p.ExitCode, Signal: p.Signal, Limit: container.Limit(p.Limit), EndedBy: p.EndedBy,
	}
}

// HasContainer reports whether there is one to ask, without starting one.
func (w *Workspace) HasContainer(ctx context.Context) (has bool, err error) {
	if state, _, s := w.current(); state == running && s.Err() == nil {
		return true, nil
	}
	err = w.change(ctx, func(ctx context.Context) error {
		err := w.locate(ctx)
		state, _, _ := w.current()
		has = state == running
		return err
	})
	return has, err
}

// Processes lists those of earlier containers, and then the present one's. It starts no container.
func (w *Workspace) Processes(ctx context.Context) ([]container.Process, error) {
	var present []container.Process
	has, err := w.HasContainer(ctx)
	if has {
		err = w.Use(ctx, func(ctx context.Context, c Container) (err error) {
			present, err = w.listProcesses(ctx, c)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	record := w.Record()
	var list []container.Process
	for _, p := range record.Ended {
		list = append(list, describe(p))
	}
	for _, p := range present {
		if i := slices.IndexFunc(record.Processes, func(q store.Process) bool { return q.ID == p.ID }); i >= 0 {
			p.EndedBy = record.Processes[i].EndedBy
			list = append(list, p)
		}
	}
	return list, nil
}

// Ended returns a process of an earlier container. It returns nil for an id about
// which the present container must be asked, and starts none.
func (w *Workspace) Ended(ctx context.Context, id int) (*container.Process, error) {
	has, err := w.HasContainer(ctx)
	ended := w.Record().Ended
	if i := slices.IndexFunc(ended, func(p store.Process) bool { return p.ID == id }); i >= 0 {
		return new(describe(ended[i])), nil
	}
	if err == nil && !has {
		err = fmt.Errorf("%w: %d", container.ErrNoProcess, id)
	}
	return nil, err
}

// EndedOutput returns the output of a process from Ended, as its container would have.
func (w *Workspace) EndedOutput(p *container.Process, offset int64) (container.Output, error) {
	data, err := w.entry.ReadOutput(p.ID)
	first := max(p.OutputBytes-int64(len(data)), 0)
	skip := min(max(offset-first, 0), int64(len(data)))
	return container.Output{Offset: first + skip, Data: data[skip:], Done: true}, err
}
