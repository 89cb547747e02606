package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/python"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// maxMessages has room for what an interpreter allows itself in one cell, as base64.
	maxMessages = 13 << 20
	maxDisplays = 1000
)

// Cell is Python code for an interpreter, which keeps its variables for the next one.
type Cell struct {
	// Code is UTF-8, and at most 1 MiB. It may use await outside a function.
	Code string
	// Interpreter names one of up to 8, with letters, digits and "_.-". Empty means
	// [DefaultInterpreter]. It starts with its first cell, in the workdir.
	Interpreter string
	// Env is set over [Spec.Env], if this cell starts the interpreter.
	Env map[string]string
	// Timeout interrupts the cell, as Ctrl-C would. It also bounds the wait for another cell
	// of that interpreter. Zero means [DefaultTimeout], and negative none.
	Timeout time.Duration

	// These are as in a [Cmd].
	Stdout, Stderr io.Writer
	MergeStderr    bool
	MaxOutput      int
	Keep           demux.Keep
}

// CellResult says how a cell ended.
type CellResult struct {
	// Result has [StatusFailed] for an exception. Its ExitCode and Signal are the
	// interpreter's, if that has ended. It has no CPUTime or MaxRSS.
	Result
	// Results holds what the cell displayed and the value of its last line, in order.
	Results []Display
	// ResultsTruncated means that a text was cut at 1 MiB, or that some forms are
	// missing: a cell has 1,000 results, of 8 MiB in all.
	ResultsTruncated bool
	// Exception is what the cell raised, or nil.
	Exception *Exception
	// Started means that the interpreter was started for this cell.
	Started bool
	// StateLost, unless it is empty, says that earlier cells' variables are gone.
	StateLost StateLoss
}

// Display is one value in each of its forms, by MIME type: "text/plain" and perhaps
// "image/png" or "text/html", say. Text is UTF-8, and an image is its file's bytes.
type Display map[string][]byte

// Exception is a Python exception.
type Exception struct {
	Name    string `json:"name"`
	Message string `json:"message"`
	// Traceback is as Python prints it, from the cell's own line on.
	Traceback string `json:"traceback"`
}

// StateLoss says when an interpreter's variables were lost.
type StateLoss string

// The values of [CellResult.StateLost].
const (
	// StateLostBefore means that the cell ran in a new interpreter, since the last one
	// had died or gone with its container.
	StateLostBefore StateLoss = "before"
	// StateLostDuring means that the interpreter died, or could not be interrupted and was killed.
	StateLostDuring StateLoss = "during"
)

// RunCode runs a cell with the image's python3, forked from [Spec.Preload] if it can be.
// Cells of one interpreter take turns. A reset ends all interpreters.
//
// An exception, a timeout and the interpreter's death are results. Errors are as for
// [Container.Exec]: if ctx ends, the cell is interrupted, and has [StatusCanceled].
func (c *Container) RunCode(ctx context.Context, cell Cell) (CellResult, error) {
	res := CellResult{Result: Result{ContainerID: c.ID()}}
	// The policy judges it as this command.
	cmd := Cmd{Args: []string{"python3", "-c", strings.ReplaceAll(cell.Code, "\x00", " ")}, Env: cell.Env, MaxOutput: cell.MaxOutput, Keep: cell.Keep}
	name, err := interpreterName(cell.Interpreter)
	if err := cmp.Or(err, cell.checkCode(), c.checkCmd(cmd)); err != nil {
		return res, notRun(err)
	}
	end, err := c.sandbox().BeginCommand(false)
	if err != nil {
		return res, notRun(err)
	}
	defer end()

	stdout, stderr, messages := newOutput(cell.Stdout, cmd), newOutput(cell.Stderr, cmd), demux.NewCapture(maxMessages, demux.Head)
	req := &wire.Request{
		Op: wire.OpCell, Cell: &wire.Cell{Interpreter: name, Code: []byte(cell.Code), Program: python.Interpreter()},
		Exec: &wire.Exec{
			Args: []string{"python3", "-"}, Env: cell.Env, Timeout: max(cmp.Or(cell.Timeout, DefaultTimeout), 0), WaitDelay: wire.InterruptGrace,
			Merge: cell.MergeStderr, Keep: int(cell.Keep), StdoutCap: stdout.guestCap, StderrCap: stderr.guestCap,
		},
	}
	var limit time.Duration
	if timeout := req.Exec.Timeout; timeout > 0 {
		limit = max(2*timeout+wire.InterruptGrace, 0) // none, if it overflows
	}
	reply, err := c.sandbox().Call(ctx, req, wire.IO{Stdout: stdout.w, Stderr: stderr.w, Control: messages}, limit)
	res.Stdout, res.StdoutDropped = stdout.captured()
	res.Stderr, res.StderrDropped = stderr.captured()
	if reply != nil && reply.Err != nil && ctx.Err() != nil { // it was waiting for its turn
		return res, notRun(ctx.Err())
	} else if err := startError(ctx, reply, err); err != nil {
		return res, err
	} else if reply.Exit == nil || reply.CellEnd == nil {
		return res, c.sandbox().Violation(ErrUnknownOutcome, "the guest did not say how a cell ended")
	}
	res.fill(reply.Exit)
	res.readMessages(messages)
	res.conclude(reply.CellEnd)
	return res, err
}

func (cell Cell) checkCode() error {
	switch {
	case len(cell.Code) > wire.MaxCode:
		return fmt.Errorf("the code is above the limit of %d MiB: pass data in a file", wire.MaxCode>>20)
	case !utf8.ValidString(cell.Code):
		return errors.New("the code is not UTF-8")
	}
	return nil
}

// readMessages skips a line that makes no sense, since a cell can write there too.
func (r *CellResult) readMessages(messages *demux.Capture) {
	r.ResultsTruncated = messages.Dropped() > 0
	for line := range bytes.Lines(messages.Bytes()) {
		var m struct {
			Display   Display
			Truncated bool
			Exception *Exception
		}
		if len(line) < len("{}\n") || json.Unmarshal(line, &m) != nil {
			continue
		}
		if len(m.Display) > 0 && len(r.Results) < maxDisplays {
			r.Results = append(r.Results, m.Display)
		}
		r.Exception, r.ResultsTruncated = cmp.Or(m.Exception, r.Exception), r.ResultsTruncated || m.Truncated
	}
}

func (r *CellResult) conclude(end *wire.CellEnd) {
	if r.Status == StatusOK && (r.Exception != nil || end.Ended) {
		r.Status = StatusFailed
	}
	switch r.Started = end.Started; {
	case end.Ended:
		r.StateLost = StateLostDuring
	case end.Replaced:
		r.StateLost = StateLostBefore
	}
}
