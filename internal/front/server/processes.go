package server

import (
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/warmpool/warmpool/internal/service/api"
)

var (
	offsetParam = numberParam("offset", "The first byte that is wanted.", 0, 1<<53)
	waitParam   = flagParam("wait", "Block until there is output or the process has ended.")
)

func (s holder) processRoutes() []route {
	all, one := s.path+"/processes", s.path+"/processes/{id}"
	output := route{
		id: "output", at: "GET " + one + "/output", summary: "Read a process's output, or follow it to its end",
		params: []param{nameParam, idParam, offsetParam, waitParam},
	}.with(answer(func(c *call) (api.Output, error) {
		return s.svc.Output(c.ctx(), c.name(), c.id(), c.number(offsetParam), c.flag(waitParam))
	}))
	orEvents(&output, s.follow)
	writing := new(sync.Map) // has the processes that are being written to

	return []route{
		route{id: "startProcess", at: "POST " + all, summary: "Start a background process", params: []param{nameParam}}.
			with(exchange(maxLargeBody, func(c *call, cmd api.Exec) (api.Process, error) {
				return s.svc.Start(c.ctx(), c.name(), cmd)
			})),
		route{id: "listProcesses", at: "GET " + all, summary: "List the background processes", params: []param{nameParam}}.
			with(answer(func(c *call) (list api.ProcessList, err error) {
				list.Processes, err = s.svc.Processes(c.ctx(), c.name())
				return list, err
			})),
		output,
		route{id: "writeStdin", at: "POST " + one + "/stdin", summary: "Write to a process's stdin", params: []param{nameParam, idParam}}.
			with(exchange(maxLargeBody, func(c *call, in api.Input) (none, error) {
				return none{}, s.writeStdin(c, in, writing)
			})),
		route{id: "signal", at: "POST " + one + "/signal", summary: "Signal a process and all that it started", params: []param{nameParam, idParam}}.
			with(exchange(maxSmallBody, func(c *call, in api.Signal) (none, error) {
				return none{}, s.svc.Signal(c.ctx(), c.name(), c.id(), in.Signal)
			})),
		route{id: "wait", at: "GET " + one + "/wait", summary: "Wait until a process has ended", params: []param{nameParam, idParam}}.
			with(answer(func(c *call) (api.Process, error) { return s.svc.Wait(c.ctx(), c.name(), c.id()) })),
	}
}

// writeStdin passes the input on in pieces, since the process may be slow to read it.
// The guest refuses a second writer only during a piece, and not between two.
func (s holder) writeStdin(c *call, in api.Input, writing *sync.Map) error {
	process := [2]any{c.name(), c.id()}
	if _, busy := writing.LoadOrStore(process, nil); busy {
		return fmt.Errorf("another write to its stdin is in progress: %w", syscall.EBUSY)
	}
	defer writing.Delete(process)
	for data := c.spool.Open(in.Data); ; {
		piece, err := io.ReadAll(io.LimitReader(data, writeChunk))
		if err != nil {
			return err
		}
		last := len(piece) < writeChunk
		if err := s.svc.WriteStdin(c.ctx(), c.name(), c.id(), piece, in.End && last); err != nil || last {
			return err
		}
	}
}

// follow does not wait the first time, so that the client learns at once that
// the process exists.
func (s holder) follow(c *call, emit func(api.Event[api.Process]) error) (api.Process, error) {
	for offset, wait := c.number(offsetParam), false; ; wait = true {
		out, err := s.svc.Output(c.ctx(), c.name(), c.id(), offset, wait)
		switch {
		case err != nil:
		case len(out.Data) > 0:
			err = emit(api.Event[api.Process]{Type: api.EventOutput, Offset: &out.Offset, Data: out.Data})
		default:
			err = c.open()
		}
		if err != nil {
			return api.Process{}, err
		}
		if out.Done {
			return s.svc.Wait(c.ctx(), c.name(), c.id())
		}
		offset = out.Offset + int64(len(out.Data))
	}
}
