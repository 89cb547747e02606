package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
)

type writeArgs struct {
	pathArgs
	Content string `json:"content" jsonschema:"the whole text of the file"`
}

func (w *workspace) writeFile(ctx context.Context, in writeArgs) (sdk.Content, error) {
	path, err := w.resolve(ctx, in.Path)
	if err != nil {
		return nil, err
	}
	w.editing.Lock()
	defer w.editing.Unlock()
	err = api.OpWriteFile.Call(ctx, w.sandbox, api.WriteFileArgs{Path: path, From: strings.NewReader(in.Content)})
	return text("Wrote %d bytes to %s.", len(in.Content), shownPath(path)), err
}

type listArgs struct {
	Path string `json:"path,omitempty" jsonschema:"the folder, as a path of read_file; default the current directory"`
}

func (w *workspace) listFiles(ctx context.Context, in listArgs) (sdk.Content, error) {
	path, err := w.resolve(ctx, cmp.Or(in.Path, "."))
	if err != nil {
		return nil, err
	}
	dir, err := api.OpReadDir.Call(ctx, w.sandbox, path)
	if err != nil || len(dir.Files) == 0 {
		return text("[the folder is empty]"), err
	}
	var list []byte
	for _, e := range dir.Files {
		list = fmt.Appendf(list, "%s %s %d %s\n", e.Type, e.Mode, e.Size, listed(api.UnescapeName(e.Name)))
	}
	advice := fmt.Sprintf("The folder has %d entries. To pick some, use find_files.", len(dir.Files))
	return text("%s", clip(list, advice)), nil
}
