package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func addTools(server *sdk.Server, s *session) {
	readOnly := &sdk.ToolAnnotations{ReadOnlyHint: true}

	addTool(server, s, running((*workspace).runCommand), &sdk.Tool{
		Name: "run_command",
		Description: "Run a shell command in the sandbox and wait for it. Returns stdout and stderr together, and the exit code. " +
			"The shell is bash, or sh if there is none. The current directory and exported variables carry over to the next command, " +
			"so cd and an activated virtualenv last. There is no terminal and no input. Long output loses its middle. " +
			"For a server, or anything that runs long or needs input, use start_process. " + s.config.lifespan(),
	})
	addTool(server, s, running((*workspace).runScript), &sdk.Tool{
		Name: "run_script",
		Description: "Call a script in the sandbox's working directory, and get the JSON value that it returns, apart from what it prints. " +
			"In Python, define main(input). In JavaScript or TypeScript, export default a function of the input. " +
			"It needs no quoting for a shell. The image must have python3, node or bun.",
	})
	addTool(server, s, running((*workspace).readFile), &sdk.Tool{
		Name: "read_file", Annotations: readOnly,
		Description: "Read a text file in the sandbox, or look at a PNG, JPEG, GIF or WebP image. " +
			"Long text loses its middle; start_line and line_count select a part.",
	})
	addTool(server, s, running((*workspace).writeFile), &sdk.Tool{
		Name: "write_file",
		Description: "Create a text file in the sandbox, or replace all of it. Missing parent folders are created. " +
			"To change a part of a file, use edit_file. " + s.config.lifespan(),
	})
	addTool(server, s, running((*workspace).editFile), &sdk.Tool{
		Name: "edit_file",
		Description: "Replace one piece of text in a file in the sandbox. old_string must occur exactly once, white space included; " +
			"otherwise nothing is changed. The file keeps its own line endings, LF or CRLF, whichever you write. " +
			"Read the file first, and include enough of the lines around the change to make it unique.",
	})
	addTool(server, s, running((*workspace).listFiles), &sdk.Tool{
		Name: "list_files", Annotations: readOnly,
		Description: "List one folder of the sandbox, hidden files too, with modes and sizes in bytes. " +
			"An odd name is in double quotes: keep them in a path, as in dir/\"name\". " +
			"To search a tree, use find or grep through run_command.",
	})
	addTool(server, s, running((*workspace).startProcess), &sdk.Tool{
		Name: "start_process",
		Description: "Start a shell command in the background, such as a server or a long build, and return its id at once. " +
			"It starts in run_command's current directory, with its variables, and has no timeout. Do not end it with &. " +
			"Use read_process to see its output.",
	})
	addTool(server, s, running((*workspace).listProcesses), &sdk.Tool{
		Name: "list_processes", Annotations: readOnly,
		Description: "List the processes from start_process, running or ended, with their ids and how each ended, even if the sandbox has been stopped since.",
	})
	addTool(server, s, running((*workspace).readProcess), &sdk.Tool{
		Name: "read_process", Annotations: readOnly,
		Description: "Return what a background process has written since you last read it, and whether it is still running. " +
			"Its last MiB of output is kept. Python is unbuffered; other programs may hold output back, since they have no terminal.",
	})
	addTool(server, s, running((*workspace).writeProcess), &sdk.Tool{
		Name:        "write_process",
		Description: "Send text to a background process's stdin. Use read_process to see its answer.",
	})
	addTool(server, s, running((*workspace).stopProcess), &sdk.Tool{
		Name:        "stop_process",
		Description: "End a background process and all that it started: SIGTERM, then SIGKILL. Its output can still be read.",
	})
	addTool(server, s, existing((*workspace).snapshot), &sdk.Tool{
		Name: "snapshot", Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false)},
		Description: "Keep the files of the sandbox's working directory and HOME as they are now, for diff and restore, and return the snapshot's name. " +
			"It stores only what has changed and processes go on, so take one after each step that works, and before a risky one.",
	})
	addTool(server, s, existing((*workspace).diff), &sdk.Tool{
		Name: "diff", Annotations: readOnly,
		Description: "List the paths that were added (A), modified (M) or deleted (D) since a snapshot, without their contents. " +
			"Those in HOME start with ~/, and a folder ends in /. In a long list, a new or deleted folder stands for all that is in it.",
	})
	addTool(server, s, existing((*workspace).restore), &sdk.Tool{
		Name: "restore",
		Description: "Put all files of the working directory and HOME back as a snapshot has them. It ends every process and empties /tmp; exported variables stay. " +
			"The present files are first kept as another snapshot, whose name is returned, so a restore can be undone.",
	})
	addTool(server, s, (*workspace).listSnapshots, &sdk.Tool{
		Name: "list_snapshots", Annotations: readOnly,
		Description: "List the sandbox's snapshots, the oldest first, those of earlier sessions too.",
	})
	addTool(server, s, (*workspace).deleteSnapshots, &sdk.Tool{
		Name:        "delete_snapshots",
		Description: "Delete snapshots for good, to make room for more. The sandbox's files and its other snapshots stay as they are.",
	})
	addTool(server, s, (*workspace).resume, &sdk.Tool{
		Name: "resume_workspace",
		Description: "Get the sandbox going again, when another tool tells you to. It unpauses a paused one, which loses nothing, " +
			"and starts a lost one from its last save. Without force it never gives up a container that may still exist. " +
			"It does nothing to a sandbox that works.",
	})
}

// handler does a tool's work. The schema of In, with its jsonschema tags, is
// what the model sees; a field without omitempty is required.
type handler[In any] func(w *workspace, ctx context.Context, in In) (sdk.Content, error)

// exactArgs also want their JSON as it was sent: the SDK makes every number a float64.
type exactArgs interface{ setRaw([]byte) }

// running makes h wait until the workspace runs.
func running[In any](h handler[In]) handler[In] {
	return func(w *workspace, ctx context.Context, in In) (sdk.Content, error) {
		if err := w.wake(ctx); err != nil {
			return nil, err
		}
		return h(w, ctx, in)
	}
}

// existing makes h wait until the workspace has been made. It need not run.
func existing[In any](h handler[In]) handler[In] {
	return func(w *workspace, ctx context.Context, in In) (sdk.Content, error) {
		if w.seen.Load() {
			return h(w, ctx, in)
		}
		return running(h)(w, ctx, in)
	}
}

// addTool makes every failure a result, which the model sees, and not an error
// of the protocol, which it may not. Notices follow the result.
func addTool[In any](server *sdk.Server, s *session, h handler[In], tool *sdk.Tool) {
	sdk.AddTool(server, tool, func(ctx context.Context, request *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.open, cancel)()

		w, err := s.workspace(ctx)
		if err != nil {
			return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{text("%v", err)}}, nil, nil
		}
		if exact, ok := any(&in).(exactArgs); ok {
			exact.setRaw(request.Params.Arguments)
		}
		content, err := h(w, ctx, in)
		if err != nil {
			content = text("%s", clip([]byte(w.explain(err)), "That is the middle of an error message."))
		}
		result := &sdk.CallToolResult{IsError: err != nil, Content: []sdk.Content{content}}
		for _, notice := range w.takeNotices() {
			result.Content = append(result.Content, text("[notice: %s]", notice))
		}
		return result, nil, nil
	})
}
