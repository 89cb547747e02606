package server

import (
	"io"

	"github.com/warmpool/warmpool/internal/front/fusion"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// The most memory that parsing takes, garbage included.
const (
	bytesPerByte  = 6
	bytesPerEntry = 256
)

// request is JSON that has arrived whole. A client that sends it slowly has held
// no reservation, and one that leaves while it waits for its turn is noticed.
type request struct {
	text []byte // if it is small
	// If it is not:
	spool  *spool.Spool
	buffer *spool.Buffer
}

func (r request) isEmpty() bool { return r.spool == nil && len(r.text) == 0 }

// receive reads r to its end. The caller passes the request on to [call.decode].
func (c *call) receive(r io.Reader) (request, error) {
	text, err := io.ReadAll(io.LimitReader(r, spool.Small+1))
	if err != nil || len(text) <= spool.Small {
		return request{text: text}, err
	}
	large := request{spool: c.budget.New()}
	if large.buffer, err = large.spool.Hold(text); err == nil {
		_, err = io.Copy(large.buffer, r)
	}
	if err != nil {
		large.spool.Close()
		return request{}, notRun(err)
	}
	return large, nil
}

func (c *call) readJSON(into any) error {
	req, err := c.receive(c.body)
	if err != nil {
		return err
	}
	return c.decode(req, into)
}

// decode parses a request, once there is memory for that.
func (c *call) decode(req request, into any) (err error) {
	if req.spool == nil {
		return parse(req.text, into)
	}
	defer req.spool.Close()
	var remaining int64
	size := req.buffer.Len()
	parseLarge := func() {
		text := make([]byte, size)
		if _, err = io.ReadFull(req.buffer.Reader(), text); err == nil {
			err = parse(text, into)
		}
		if err == nil {
			remaining, err = offload(c.spool, into)
		}
	}

	switch into.(type) {
	case *api.Answer, *api.Input: // a script or a process may be waiting for it
		c.budget.Urgently(parseLarge)
	default:
		reservation, waitErr := c.budget.Reserve(c.ctx(), size*bytesPerByte+min(size/3, api.MaxEntries)*bytesPerEntry)
		if waitErr != nil {
			return notRun(waitErr)
		}
		parseLarge()
		reservation.Shrink(max(remaining-spool.Small*bytesPerByte, 0)) // so much is free, as for a small request
		c.reservation.Store(reservation)
	}
	return notRun(err)
}

// release gives back the memory of the parsed request, if it has any.
func (c *call) release() {
	if reservation := c.reservation.Swap(nil); reservation != nil {
		reservation.Release()
	}
}

// offload moves a parsed request's stdin and files to s, so that no other request
// waits while it runs. It returns the memory that the rest needs.
func offload(s *spool.Spool, request any) (remaining int64, err error) {
	entry := func(size int) { remaining += bytesPerEntry + int64(size)*bytesPerByte }
	move := func(data []byte) []byte {
		if err == nil && !s.Fits(len(data)) {
			var held *spool.Buffer
			held, err = s.Hold(data)
			data = held.AsBytes()
		}
		entry(len(data))
		return data
	}
	list := func(items []string) {
		for _, item := range items {
			entry(len(item))
		}
	}
	variables := func(env map[string]string) {
		for name, value := range env {
			entry(len(name) + len(value))
		}
	}
	command := func(cmd *api.Command) {
		cmd.Stdin.Data = move(cmd.Stdin.Data)
		if cmd.Expect != nil && cmd.Expect.Stdout != nil {
			*cmd.Expect.Stdout = move(*cmd.Expect.Stdout)
		}
		list(cmd.Cmd)
		variables(cmd.Env)
		entry(len(cmd.Cwd) + len(cmd.Stdin.Path))
	}
	files := func(files map[string]api.File) {
		for name, file := range files {
			files[name] = api.File{Data: move(file.Data), Mode: file.Mode}
			entry(len(name))
		}
	}

	switch r := request.(type) {
	case *api.Job:
		command(&r.Command)
		for i := range r.Steps {
			command(&r.Steps[i].Command)
			files(r.Steps[i].Files)
		}
		files(r.Files)
		for _, wanted := range r.Collect {
			entry(len(wanted.Path))
		}
		entry(len(r.ID) + len(r.Meta) + len(r.Pool) + len(r.Image))
	case *fusion.Request:
		return offload(s, &r.Job)
	case *api.Exec:
		command(&r.Command)
		entry(len(r.User))
	case *api.Cell:
		entry(len(*r.Code))
	case *api.Script:
		list(r.Tools)
		variables(r.Env)
		entry(len(r.Source) + len(r.Input) + len(r.Name) + len(r.Cwd) + len(r.Pool) + len(r.Image))
	case *api.WorkspaceOptions:
		variables(r.Env)
	case *api.Input:
		r.Data = move(r.Data)
	}
	return remaining, err
}

func parse(text []byte, into any) error {
	if err := api.Parse(text, into); err != nil {
		return invalid(api.ErrBadRequest, "%w", err)
	}
	return nil
}

// notRun gives a kind to an error that came before the service was called, unless it has one.
func notRun(err error) error {
	if err == nil || api.KindOf(err) != api.KindUnknown {
		return err
	}
	return &api.Error{Kind: api.KindNotRun, Err: err}
}
