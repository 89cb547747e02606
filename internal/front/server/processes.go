package server

import (
	"fmt"
	"io"
	"syscall"

	"github.com/warmpool/warmpool/internal/service/api"
)

// writeStdin passes the input on in pieces, since the process may be slow to read it.
// The guest refuses a second writer only during a piece, and not between two.
func (s *sandboxes) writeStdin(c *call, in api.StdinArgs) error {
	process := [2]any{c.name(), in.ID}
	if _, busy := s.writing.LoadOrStore(process, nil); busy {
		return fmt.Errorf("another write to its stdin is in progress: %w", syscall.EBUSY)
	}
	defer s.writing.Delete(process)
	for data := c.spool.Open(in.Input.Data); ; {
		piece, err := io.ReadAll(io.LimitReader(data, writeChunk))
		if err != nil {
			return err
		}
		last := len(piece) < writeChunk
		next := api.StdinArgs{ID: in.ID, Input: api.Input{Data: piece, End: in.Input.End && last}}
		if err := api.OpWriteStdin.Call(c.ctx(), s.of(c), next); err != nil || last {
			return err
		}
	}
}

// follow does not wait the first time, so that the client learns at once that
// the process exists.
func (s *sandboxes) follow(c *call, in api.OutputArgs, emit func(api.Event[api.Process]) error) (api.Process, error) {
	for in.Wait = false; ; in.Wait = true {
		out, err := api.OpOutput.Call(c.ctx(), s.of(c), in)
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
			return api.OpWait.Call(c.ctx(), s.of(c), in.ID)
		}
		in.Offset = out.Offset + int64(len(out.Data))
	}
}
