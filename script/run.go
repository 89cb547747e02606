package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

const maxSource = 16 << 20

// Target is a container that a script can run in: a [*pool.Lease] or a [*pool.Workspace].
type Target interface {
	Exec(ctx context.Context, cmd container.Cmd) (container.Result, error)
	Boundary(ctx context.Context) (security.Boundary, error)
}

// Run runs s in a clean container of p. If the script itself fails, the error is
// an [*Error]. One that matches [pool.ErrInvalid] is about a field of s.
func Run(ctx context.Context, p *pool.Pool, s Script) (Result, error) {
	opening, err := s.prepare()
	if err != nil {
		return Result{}, err
	}
	lease, err := p.Acquire(ctx)
	if err != nil {
		return Result{}, notRun(err)
	}
	defer lease.Release()
	return s.run(ctx, lease, opening)
}

// RunIn is like [Run], in a container whose files the script finds and leaves.
func RunIn(ctx context.Context, target Target, s Script) (Result, error) {
	opening, err := s.prepare()
	if err != nil {
		return Result{}, err
	}
	return s.run(ctx, target, opening)
}

func notRun(err error) error { return fmt.Errorf("%w: %w", container.ErrNotRun, err) }

// prepare checks s, fills in its defaults and returns the runner's first line.
func (s *Script) prepare() ([]byte, error) {
	s.MaxMessage, s.MaxCalls = cmp.Or(s.MaxMessage, DefaultMaxMessage), cmp.Or(s.MaxCalls, DefaultMaxCalls)
	s.Name = cmp.Or(s.Name, "<script>")
	input, err := encode("the input", s.Input)
	switch {
	case interpreters[s.Language] == nil:
		err = fmt.Errorf("language %.40q: want javascript, typescript or python", s.Language)
	case len(s.Source) > maxSource:
		err = fmt.Errorf("the source is above the limit of %d MiB", maxSource>>20)
	case !utf8.ValidString(s.Source):
		err = errors.New("the source is not UTF-8")
	case err == nil:
		err = s.checkValue("the input", input)
	}
	if err != nil {
		return nil, notRun(fmt.Errorf("%w: %w", pool.ErrInvalid, err))
	}
	first := opening{
		Source: s.Source, Name: s.Name, TypeScript: s.Language == TypeScript, Input: input,
		MaxMessage: s.MaxMessage, Window: window,
	}
	if s.Language == Python {
		first.Worker = workerArchive()
	}
	return line(first)
}

// run tries the language's interpreters in turn. One that is passed over has run
// nothing of the script.
func (s *Script) run(ctx context.Context, target Target, opening []byte) (res Result, err error) {
	boundary, err := target.Boundary(ctx)
	if err != nil {
		return res, notRun(err)
	}
	var first error
	for _, program := range interpreters[s.Language] {
		res, err = s.runWith(ctx, target, program, boundary, opening)
		failure, _ := errors.AsType[*Error](err)
		if failure == nil || res.Runtime != "" || failure.Kind != KindNoInterpreter && failure.Kind != KindNoTypeScript {
			return res, err
		}
		first = cmp.Or(first, err)
	}
	return Result{Boundary: boundary, Process: res.Process}, first
}

func (s *Script) runWith(ctx context.Context, target Target, program interpreter, boundary security.Boundary, opening []byte) (Result, error) {
	res := Result{Boundary: boundary}
	cmd := container.Cmd{
		Args: program.args(nil), Env: s.Env, Dir: s.Dir, Timeout: s.Timeout,
		Stdout: program.hideAbsence(s.Stdout), Stderr: program.hideAbsence(s.Stderr),
		MergeStderr: s.MergeStderr, MaxOutput: s.MaxOutput, Keep: s.Keep,
	}
	if !boundary.Isolated && program.name == "node" {
		flags, restrictions, err := restrictNode(ctx, target, s)
		if err != nil {
			return res, err
		}
		cmd.Args, res.Restrictions = program.args(flags), restrictions
	}

	talk := newSession(ctx, s, opening)
	cmd.Control = talk
	process, err := target.Exec(talk.running, cmd)
	talk.finish()
	res.Process, res.Runtime, res.Calls, res.Usage = process, talk.runtime, talk.calls, talk.usage
	res.ToolErrors = talk.toolErrors
	if talk.panicked != nil {
		return res, errors.Join(talk.panicked, err)
	}
	switch halted := talk.halted(); {
	case halted != nil:
		err = halted
	case err != nil:
		return res, err
	case talk.failure != nil:
		err = talk.failure
	case talk.value == nil:
		err = s.explain(res)
	default:
		res.Value = talk.value
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.toolErrors = res.ToolErrors
	}
	return res, err
}

// explain says why a process has ended with no verdict.
func (s *Script) explain(res Result) *Error {
	switch p := res.Process; {
	case p.Status == container.StatusTimeout:
		return &Error{Kind: KindTimeout, Message: "the script timed out before it returned"}
	case p.Status == container.StatusOOM:
		return &Error{Kind: KindOutOfMemory, Message: "the script ran out of memory"}
	case p.ExitCode == 127 && res.Runtime == "":
		return &Error{Kind: KindNoInterpreter, Message: fmt.Sprintf("there is no %s to run %s: choose an image that has it", interpreterNames(s.Language), s.Language)}
	case p.Signal != "":
		return &Error{Kind: KindEarlyExit, Message: "the script was ended by " + p.Signal + " before it returned"}
	default:
		return &Error{Kind: KindEarlyExit, Message: fmt.Sprintf("the script exited with code %d before it returned", p.ExitCode)}
	}
}
