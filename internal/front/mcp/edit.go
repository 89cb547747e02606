package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
)

// maxEdit bounds a file that is edited, since that happens in this process's memory.
const maxEdit = 8 << 20

type editArgs struct {
	pathArgs
	OldString string `json:"old_string" jsonschema:"the exact text to replace"`
	NewString string `json:"new_string" jsonschema:"the text to put in its place; empty deletes it"`
}

func (w *workspace) editFile(ctx context.Context, in editArgs) (sdk.Content, error) {
	path, err := w.resolve(ctx, in.Path)
	if err != nil {
		return nil, err
	}
	w.editing.Lock()
	defer w.editing.Unlock()
	var file editBuffer
	if err := api.OpReadFile.Call(ctx, w.sandbox, api.ReadFileArgs{Path: path, To: &file}); err != nil {
		return nil, err
	}
	edited, line, err := replaceOnce(string(file), in.OldString, in.NewString)
	if err != nil {
		return nil, fmt.Errorf("%s was not changed: %w", shownPath(path), err)
	}
	err = api.OpWriteFile.Call(ctx, w.sandbox, api.WriteFileArgs{Path: path, From: strings.NewReader(edited)})
	return text("Edited %s at line %d.", shownPath(path), line), err
}

type editBuffer []byte

func (b *editBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxEdit {
		return 0, fmt.Errorf("too large for edit_file, which takes %d MiB: use sed through run_command", maxEdit>>20)
	}
	*b = append(*b, p...)
	return len(p), nil
}

// replaceOnce takes LF and CRLF for the same. What it adds ends as the line that
// it is added to does, and all else keeps its ending, even in a file that has both.
func replaceOnce(file, old, replacement string) (edited string, line int, err error) {
	if strings.HasSuffix(old, "\r") && strings.HasSuffix(replacement, "\r") && strings.Contains(file, old+"\n") {
		old, replacement = old+"\n", replacement+"\n" // both stop in the middle of a line's ending
	}
	plain, from, to := withLF(file), withLF(old), withLF(replacement)
	if from == to || strings.HasSuffix(old, "\r") || !strings.Contains(file, "\n") {
		// The edit is about the endings, or the file has none to follow.
		at, err := findOnce(file, old)
		if err != nil {
			return "", 0, err
		}
		return file[:at] + replacement + file[at+len(old):], lineAt(file, at), nil
	}
	at, err := findOnce(plain, from)
	if err != nil {
		return "", 0, err
	}
	line = lineAt(plain, at)
	for from != "" && to != "" && from[0] == to[0] {
		at, from, to = at+1, from[1:], to[1:]
	}
	for from != "" && to != "" && from[len(from)-1] == to[len(to)-1] {
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	start := skip(file, at)
	end := start + skip(file[start:], len(from))
	return file[:start] + strings.ReplaceAll(to, "\n", endingAt(file, start)) + file[end:], line, nil
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// skip returns the offset in text that is n in withLF(text).
func skip(text string, n int) (offset int) {
	for range n {
		if strings.HasPrefix(text[offset:], "\r\n") {
			offset++
		}
		offset++
	}
	return offset
}

// endingAt returns the ending of the line at offset, or else the file's last.
func endingAt(file string, offset int) string {
	end := strings.LastIndexByte(file, '\n')
	if next := strings.IndexByte(file[offset:], '\n'); next >= 0 {
		end = offset + next
	}
	if strings.HasSuffix(file[:end], "\r") {
		return "\r\n"
	}
	return "\n"
}

// findOnce returns where old is in file. Two matches count even if they overlap.
func findOnce(file, old string) (int, error) {
	switch first, last := strings.Index(file, old), strings.LastIndex(file, old); {
	case old == "":
		return 0, errors.New("old_string is empty; to write a whole file, use write_file")
	case first < 0:
		return 0, errors.New("old_string is not in it; read the file, and copy the text with its white space")
	case first != last:
		return 0, fmt.Errorf("old_string occurs more than once, first at line %d and last at line %d; include more of the text around it",
			lineAt(file, first), lineAt(file, last))
	default:
		return first, nil
	}
}

func lineAt(file string, offset int) int { return 1 + strings.Count(file[:offset], "\n") }
