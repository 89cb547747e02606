package local

import (
	"context"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

func (s sandbox) RunCode(ctx context.Context, cell api.Cell, streams api.Streams) (api.CellResult, error) {
	if err := cell.Validate(); err != nil {
		return api.CellResult{}, invalid(err)
	}
	t, err := s.find()
	if err != nil {
		return api.CellResult{}, notRun(err)
	}
	cmd := api.Command{Options: api.Options{Timeout: cell.Timeout, MaxOutput: cell.MaxOutput, Keep: cell.Keep}}.ToCmd(streams)
	out := newOutput(streams.Spool, &cmd)
	res, err := t.RunCode(ctx, container.Cell{
		Code: *cell.Code, Interpreter: cell.Interpreter, Timeout: cmd.Timeout,
		Stdout: cmd.Stdout, Stderr: cmd.Stderr, MergeStderr: cell.MergeStderr, MaxOutput: cmd.MaxOutput, Keep: cmd.Keep,
	})
	exit, err := out.describe(res.Result, err)
	if err != nil {
		return api.CellResult{}, err
	}
	result := api.CellResult{
		Status: exit.Status, Stdout: exit.Stdout, Stderr: exit.Stderr, Exception: res.Exception, StateLost: res.StateLost,
		Results:  describeAll(res.Results, func(d container.Display) api.Display { return api.Display(d) }),
		ExitCode: exit.ExitCode, Signal: exit.Signal, Limit: exit.Limit, LimitPath: exit.LimitPath, Forked: exit.Forked,
		StdoutBase64: exit.StdoutBase64, StderrBase64: exit.StderrBase64, DurationMS: exit.DurationMS,
		StdoutTruncated: exit.StdoutTruncated, StderrTruncated: exit.StderrTruncated, ResultsTruncated: res.ResultsTruncated,
	}
	result.Notice = strings.Join(slices.DeleteFunc([]string{t.Notice(), result.LossNotice()}, func(text string) bool { return text == "" }), "; ")
	return result, nil
}

func (s sandbox) interpreters(ctx context.Context, _ struct{}) (list api.InterpreterList, err error) {
	err = s.on(func(t target) error {
		found, err := t.Interpreters(ctx)
		list.Interpreters = describeAll(found, func(in container.Interpreter) api.Interpreter {
			return api.Interpreter{Name: in.Name, StartedAt: in.Started.UTC(), Cells: in.Cells, Busy: in.Busy}
		})
		return err
	})
	return list, err
}

func (s sandbox) interruptCell(ctx context.Context, name string) error {
	return s.on(func(t target) error { return t.InterruptCell(ctx, name) })
}

func (s sandbox) restartInterpreter(ctx context.Context, name string) error {
	return s.on(func(t target) error { return t.RestartInterpreter(ctx, name) })
}

func (s sandbox) removeInterpreter(ctx context.Context, name string) error {
	return s.on(func(t target) error { return t.RemoveInterpreter(ctx, name) })
}
