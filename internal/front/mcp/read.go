package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/service/api"
)

// maxImage keeps an image, as base64, under the 5 MB at which model APIs start to refuse one.
const maxImage = 3 << 20

var (
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	newline    = []byte{'\n'}
	errEnough  = errors.New("enough was read")
)

type readArgs struct {
	pathArgs
	StartLine int `json:"start_line,omitempty" jsonschema:"the first line to return, counting from 1"`
	LineCount int `json:"line_count,omitempty" jsonschema:"how many lines to return; default all"`
}

func (w *workspace) readFile(ctx context.Context, in readArgs) (sdk.Content, error) {
	if in.StartLine < 0 || in.LineCount < 0 {
		return nil, errors.New("start_line and line_count cannot be negative")
	}
	path, err := w.resolve(ctx, in.Path)
	if err != nil {
		return nil, err
	}
	e := newExcerpt(max(in.StartLine, 1), in.LineCount)
	if err := api.OpReadFile.Call(ctx, w.sandbox, api.ReadFileArgs{Path: path, To: e}); err != nil && !e.enough() {
		return nil, err
	}
	start := e.start.Bytes()
	kind := http.DetectContentType(start)
	if slices.Contains(imageTypes, kind) {
		if e.start.Dropped() > 0 {
			return nil, fmt.Errorf("%s is an image of more than %d MiB: make a smaller copy, and read that", in.Path, maxImage>>20)
		}
		return &sdk.ImageContent{Data: start, MIMEType: kind}, nil
	}
	if _, isText := escape(start[:min(len(start), headSize)]); !isText {
		return nil, fmt.Errorf("%s is not UTF-8 text (it looks like %s): use run_command, with od, strings, iconv or a program that reads it", in.Path, kind)
	}
	return text("%s", e.String()), nil
}

// excerpt is a writer that keeps the start of a file, and both ends of a range
// of its lines. So a file of any size takes bounded memory.
type excerpt struct {
	start, lines *demux.Capture
	first, count int // a count of 0 is all
	line         int // the one that the next byte is in
}

func newExcerpt(first, count int) *excerpt {
	return &excerpt{
		start: demux.NewCapture(maxImage, demux.Head), lines: demux.NewCapture(maxOutput, demux.Both),
		first: first, count: count, line: 1,
	}
}

func (e *excerpt) Write(p []byte) (int, error) {
	if e.enough() {
		return 0, errEnough
	}
	_, _ = e.start.Write(p) // a capture never fails
	for line := range bytes.Lines(p) {
		if e.pastRange() {
			break
		}
		if e.line >= e.first {
			_, _ = e.lines.Write(line)
		}
		if bytes.HasSuffix(line, newline) {
			e.line++
		}
	}
	return len(p), nil
}

func (e *excerpt) pastRange() bool { return e.count > 0 && e.line-e.first >= e.count }
func (e *excerpt) enough() bool    { return e.pastRange() && e.start.Dropped() > 0 }

func (e *excerpt) String() string {
	kept := e.lines.Bytes()
	switch {
	case len(e.start.Bytes()) == 0:
		return "[the file is empty]"
	case len(kept) == 0:
		return fmt.Sprintf("[the file ends before line %d: it has %d line breaks]", e.first, e.line-1)
	case e.lines.Dropped() == 0:
		return printable(kept)
	}
	from, to := e.first+bytes.Count(kept[:headSize], newline), e.line-bytes.Count(kept[headSize:], newline)
	advice := fmt.Sprintf("They are in lines %d to %d. To see them, call read_file with start_line %d and a line_count.", from, to, from)
	if from == e.first {
		advice = fmt.Sprintf("Line %d is too long to show whole. To see it, use cut -c or grep -o through run_command.", from)
	}
	return show(kept, e.lines.Dropped(), advice)
}
