package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// maxImages bounds those of one result, each of which takes much of a model's context.
const maxImages = 8

type codeArgs struct {
	Code           string  `json:"code" jsonschema:"Python; the value of its last line is shown, as in a notebook"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"interrupt the code after this long, and keep the variables; at most 3600, and by default no limit"`
	Restart        bool    `json:"restart,omitempty" jsonschema:"first restart the interpreter, which drops all variables and ends code that still runs"`
}

// cell is a run of code, which may outlast the tool call that began it.
type cell struct {
	done   chan struct{}
	result api.CellResult // this and err are set before done is closed
	err    error

	mu     sync.Mutex
	unread *demux.Capture
}

func (c *cell) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unread.Write(p)
}

func (c *cell) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// hasFailed reports whether it has ended with no result to show, as under a restore.
func (c *cell) hasFailed() bool { return c.ended() && c.err != nil }

func (c *cell) takeOutput() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.unread
	c.unread = demux.NewCapture(maxOutput, demux.Both)
	return show(taken.Bytes(), taken.Dropped(), "They were not kept: print less, or write to a file.")
}

func (w *workspace) runCode(ctx context.Context, in codeArgs) (sdk.Content, error) {
	timeout, err := seconds("timeout_seconds", in.TimeoutSeconds)
	if err != nil {
		return nil, err
	}
	select {
	case w.coding <- struct{}{}:
		defer func() { <-w.coding }()
	case <-time.After(timeLeft(ctx)):
		return nil, errStillRunning
	}
	if in.Restart {
		if err := api.OpRestartInterpreter.Call(ctx, w.sandbox, container.DefaultInterpreter); err != nil {
			return nil, err
		}
	} else if w.cell != nil && !w.cell.hasFailed() {
		return nil, errStillRunning
	}

	c := &cell{done: make(chan struct{}), unread: demux.NewCapture(maxOutput, demux.Both)}
	go func() {
		defer close(c.done)
		request := api.Cell{Code: &in.Code, Timeout: api.Duration(cmp.Or(timeout, -1)), MergeStderr: true}
		c.result, c.err = w.sandbox.RunCode(w.open, request, api.Streams{Stdout: c, Stderr: c})
	}()
	w.cell = c
	return w.awaitCell(ctx, false)
}

var errStillRunning = errors.New("this code was not run, since earlier code still runs or has a result that you have not seen: call wait_for_code first")

type waitArgs struct {
	Interrupt bool `json:"interrupt,omitempty" jsonschema:"interrupt it first, as Ctrl-C would; the variables stay"`
}

func (w *workspace) waitForCode(ctx context.Context, in waitArgs) (sdk.Content, error) {
	select {
	case w.coding <- struct{}{}:
		defer func() { <-w.coding }()
	case <-time.After(timeLeft(ctx)):
		return text("[another call is waiting for the code]"), nil
	}
	if w.cell == nil {
		return text("No code is running."), nil
	}
	return w.awaitCell(ctx, in.Interrupt)
}

// awaitCell needs w.coding. A client that cancels the call interrupts the code.
func (w *workspace) awaitCell(ctx context.Context, interrupt bool) (sdk.Content, error) {
	c := w.cell
	if !interrupt {
		select {
		case <-time.After(timeLeft(ctx)):
			return withFooter(c.takeOutput(), "still running; call wait_for_code to get the rest, or to interrupt it"), nil
		case <-ctx.Done():
		case <-c.done:
		}
	}
	for !c.ended() { // an interruption may overtake its cell
		if err := api.OpInterruptCell.Call(w.open, w.sandbox, container.DefaultInterpreter); err != nil {
			return nil, err
		}
		select {
		case <-c.done:
		case <-time.After(time.Second):
		}
	}
	w.cell = nil
	return w.describeCell(c.takeOutput(), c.result), c.err
}

func (w *workspace) describeCell(output string, res api.CellResult) sdk.Content {
	w.notify(res.Notice)
	var shown []byte
	var images []sdk.Content
	for _, display := range res.Results {
		plain := display["text/plain"]
		for _, mime := range []string{"text/markdown", "application/json", "text/html"} {
			if len(plain) == 0 || plain[0] == '<' && len(display[mime]) > 0 { // such as <Report object at 0x…>
				plain = display[mime]
			}
		}
		shown = append(append(shown, plain...), '\n')
		i := slices.IndexFunc(imageTypes, func(mime string) bool { return http.DetectContentType(display[mime]) == mime })
		switch {
		case i < 0:
		case len(display[imageTypes[i]]) > maxImage || len(images) == maxImages:
			shown = fmt.Appendf(shown, "[that image is left out: a result has %d, of up to %d MiB each]\n", maxImages, maxImage>>20)
		default:
			images = append(images, &sdk.ImageContent{Data: display[imageTypes[i]], MIMEType: imageTypes[i]})
		}
	}
	if res.Exception != nil {
		shown = append(shown, res.Exception.Traceback...)
	}
	footer := string(res.Status)
	switch cwd := w.shellDir(); {
	case res.Status == container.StatusTimeout:
		footer = "timed out, and was interrupted"
	case res.Status == container.StatusCanceled:
		footer = "interrupted"
	case res.Exception != nil && res.Exception.Name == "FileNotFoundError" && cwd != "":
		footer += "; the other tools' relative paths start at " + shownPath(cwd) + ", and this code's at os.getcwd()"
	}
	if res.ResultsTruncated {
		footer += "; the results were too large, and some are missing"
	}
	return several{withFooter(endLine(output)+clip(shown, "Show less."), "%s%s", footer, limits[res.Limit]), images}
}

// several is a tool's answer of more than one piece.
type several struct {
	sdk.Content
	more []sdk.Content
}
