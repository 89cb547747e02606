package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxEdit bounds a file that is edited, since that happens in this process's memory.
const maxEdit = 8 << 20

type writeArgs struct {
	pathArgs
	Content string `json:"content" jsonschema:"the whole text of the file"`
}

func (w *workspace) writeFile(ctx context.Context, in writeArgs) (sdk.Content, error) {
	w.editing.Lock()
	defer w.editing.Unlock()
	err := w.service.WriteFile(ctx, w.name, in.Path, strings.NewReader(in.Content), 0)
	return text("Wrote %d bytes to %s.", len(in.Content), in.Path), err
}

type editArgs struct {
	pathArgs
	OldString string `json:"old_string" jsonschema:"the exact text to replace"`
	NewString string `json:"new_string" jsonschema:"the text to put in its place; empty deletes it"`
}

func (w *workspace) editFile(ctx context.Context, in editArgs) (sdk.Content, error) {
	w.editing.Lock()
	defer w.editing.Unlock()
	var file editBuffer
	if err := w.service.ReadFile(ctx, w.name, in.Path, &file); err != nil {
		return nil, err
	}
	at, err := findOnce(file, []byte(in.OldString))
	if err != nil {
		return nil, fmt.Errorf("%s was not changed: %w", in.Path, err)
	}
	edited := string(file[:at]) + in.NewString + string(file[at+len(in.OldString):])
	// A write that is cancelled half way would leave half a file.
	err = w.service.WriteFile(context.WithoutCancel(ctx), w.name, in.Path, strings.NewReader(edited), 0)
	return text("Edited %s at line %d.", in.Path, lineAt(file, at)), err
}

type editBuffer []byte

func (b *editBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxEdit {
		return 0, fmt.Errorf("too large for edit_file, which takes %d MiB: use sed through run_command", maxEdit>>20)
	}
	*b = append(*b, p...)
	return len(p), nil
}

// findOnce returns where old is in file. Two places count even if they overlap.
func findOnce(file, old []byte) (int, error) {
	switch first, last := bytes.Index(file, old), bytes.LastIndex(file, old); {
	case len(old) == 0:
		return 0, errors.New("old_string is empty; to write a whole file, use write_file")
	case first < 0 && bytes.Contains(file, bytes.ReplaceAll(old, newline, []byte("\r\n"))):
		return 0, errors.New(`its lines end in \r\n, and those of old_string in \n`)
	case first < 0:
		return 0, errors.New("old_string is not in it; read the file, and copy the text with its white space")
	case first != last:
		return 0, fmt.Errorf("old_string occurs more than once, first at line %d and last at line %d; include more of the text around it",
			lineAt(file, first), lineAt(file, last))
	default:
		return first, nil
	}
}

func lineAt(file []byte, offset int) int { return 1 + bytes.Count(file[:offset], newline) }

type listArgs struct {
	Path string `json:"path,omitempty" jsonschema:"the folder; default the sandbox's working directory"`
}

func (w *workspace) listFiles(ctx context.Context, in listArgs) (sdk.Content, error) {
	entries, err := w.service.ReadDir(ctx, w.name, cmp.Or(in.Path, "."))
	if err != nil || len(entries) == 0 {
		return text("[the folder is empty]"), err
	}
	var list []byte
	for _, e := range entries {
		name := e.Name
		if quoted := strconv.Quote(name); quoted != `"`+name+`"` { // so that a name cannot pose as two entries
			name = quoted
		}
		list = fmt.Appendf(list, "%s %s %d %s\n", e.Type, e.Mode, e.Size, name)
	}
	advice := fmt.Sprintf("The folder has %d entries. To pick some, use find or ls through run_command.", len(entries))
	return text("%s", clip(list, advice)), nil
}
