package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The kinds of tool, as a client is told of them. Only code can reach beyond the sandbox, and only if the user has let it.
var (
	readOnly = &sdk.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}
	adds     = &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	destroys = &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)}
	// replaces is destroys, for a call whose repetition changes nothing more.
	replaces = &sdk.ToolAnnotations{DestructiveHint: new(true), IdempotentHint: true, OpenWorldHint: new(false)}
	runsCode = &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)}
)

func addTools(server *sdk.Server, s *session) {
	addTool(server, s, running((*workspace).runCommand), &sdk.Tool{
		Name: "run_command", Annotations: runsCode,
		Description: "Run a shell command in the sandbox and wait for it. Returns stdout and stderr together, and the exit code. " +
			"The shell is bash, or sh if there is none. The current directory and exported variables carry over to the next command, " +
			"so cd and an activated virtualenv last. There is no terminal and no input. Long output loses its middle. " +
			"A command that runs for long goes on in the background, and you get its id. " +
			"For a server, or anything that needs input, use start_process. " + s.config.lifespan(),
	})
	addTool(server, s, running((*workspace).runCode), &sdk.Tool{
		Name: "run_code", Annotations: runsCode,
		Description: "Run Python in an interpreter that keeps its variables and imports between calls, as a notebook does. " +
			"Returns what it prints, the value of its last line, and what it passes to display(). You see matplotlib figures and PIL images as images. " +
			"await works outside a function; input() and IPython's % and ! lines do not. It starts in the working directory, and does not follow run_command's cd.",
	})
	addTool(server, s, running((*workspace).waitForCode), &sdk.Tool{
		Name: "wait_for_code", Annotations: adds,
		Description: "Get the rest of the output and the result of code that run_code has left running, or interrupt it.",
	})
	addTool(server, s, running((*workspace).runScript), &sdk.Tool{
		Name: "run_script", Annotations: runsCode,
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
		Name: "write_file", Annotations: replaces,
		Description: "Create a text file in the sandbox, or replace all of it. Missing parent folders are created. " +
			"To change a part of a file, use edit_file. " + s.config.lifespan(),
	})
	addTool(server, s, running((*workspace).editFile), &sdk.Tool{
		Name: "edit_file", Annotations: destroys,
		Description: "Replace one piece of text in a file in the sandbox. old_string must occur exactly once, white space included; " +
			"otherwise nothing is changed. The file keeps its own line endings, LF or CRLF, whichever you write. " +
			"Read the file first, and include enough of the lines around the change to make it unique.",
	})
	addTool(server, s, running((*workspace).listFiles), &sdk.Tool{
		Name: "list_files", Annotations: readOnly,
		Description: "List one folder of the sandbox, hidden files too, with modes and sizes in bytes. " +
			"An odd name is in double quotes: keep them in a path, as in dir/\"name\". " +
			"To search a tree, use find_files or search_files.",
	})
	addTool(server, s, running((*workspace).findFiles), &sdk.Tool{
		Name: "find_files", Annotations: readOnly,
		Description: "Find the files and folders below a folder whose paths match a glob, hidden ones too. A folder ends in /. " +
			"It follows no link, and enters .git, node_modules, .venv and __pycache__ only if you name them.",
	})
	addTool(server, s, running((*workspace).searchFiles), &sdk.Tool{
		Name: "search_files", Annotations: readOnly,
		Description: "Search the contents of files for a regular expression, and return each matching line as path:number:text. It finds its files as find_files does.",
	})
	addTool(server, s, running((*workspace).startProcess), &sdk.Tool{
		Name: "start_process", Annotations: runsCode,
		Description: "Start a shell command in the background, such as a server or a long build, and return its id at once. " +
			"It starts in run_command's current directory, with its variables, and has no timeout. Do not end it with &. " +
			"Use read_process to see its output.",
	})
	addTool(server, s, running((*workspace).listProcesses), &sdk.Tool{
		Name: "list_processes", Annotations: readOnly,
		Description: "List the background processes, running or ended, with their ids and how each ended, even if the sandbox has been stopped since.",
	})
	addTool(server, s, running((*workspace).readProcess), &sdk.Tool{
		Name: "read_process", Annotations: readOnly,
		Description: "Return what a background process has written since you last read it, and whether it is still running. " +
			"Its last MiB of output is kept. Python is unbuffered; other programs may hold output back, since they have no terminal.",
	})
	addTool(server, s, running((*workspace).writeProcess), &sdk.Tool{
		Name: "write_process", Annotations: runsCode,
		Description: "Send text to a background process's stdin. Use read_process to see its answer.",
	})
	addTool(server, s, running((*workspace).stopProcess), &sdk.Tool{
		Name: "stop_process", Annotations: replaces,
		Description: "End a background process and all that it started: SIGTERM, then SIGKILL. Its output can still be read.",
	})
	addTool(server, s, existing((*workspace).snapshot), &sdk.Tool{
		Name: "snapshot", Annotations: adds,
		Description: "Keep the files of the sandbox's working directory and HOME as they are now, for diff and restore, and return the snapshot's name. " +
			"It stores only what has changed and processes go on, so take one after each step that works, and before a risky one.",
	})
	addTool(server, s, existing((*workspace).diff), &sdk.Tool{
		Name: "diff", Annotations: readOnly,
		Description: "List the paths that were added (A), modified (M) or deleted (D) since a snapshot, without their contents. " +
			"Those in HOME start with ~/, and a folder ends in /. In a long list, a new or deleted folder stands for all that is in it.",
	})
	addTool(server, s, existing((*workspace).restore), &sdk.Tool{
		Name: "restore", Annotations: destroys,
		Description: "Put all files of the working directory and HOME back as a snapshot has them. It ends every process and empties /tmp; exported variables stay. " +
			"The present files are first kept as another snapshot, whose name is returned, so a restore can be undone.",
	})
	addTool(server, s, (*workspace).listSnapshots, &sdk.Tool{
		Name: "list_snapshots", Annotations: readOnly,
		Description: "List the sandbox's snapshots, the oldest first, those of earlier sessions too.",
	})
	addTool(server, s, (*workspace).deleteSnapshots, &sdk.Tool{
		Name: "delete_snapshots", Annotations: replaces,
		Description: "Delete snapshots for good, to make room for more. The sandbox's files and its other snapshots stay as they are.",
	})
	addTool(server, s, (*workspace).resume, &sdk.Tool{
		Name: "resume_workspace", Annotations: destroys,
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
		ctx, cancel := context.WithCancel(withDue(ctx, s.config.AnswerWithin))
		defer cancel()
		defer context.AfterFunc(s.open, cancel)()
		defer reportProgress(ctx, request, s.config.AnswerWithin/9)()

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
		if all, ok := content.(several); ok {
			result.Content = append([]sdk.Content{all.Content}, all.more...)
		}
		for _, notice := range w.takeNotices() {
			result.Content = append(result.Content, text("[notice: %s]", notice))
		}
		return result, nil, nil
	})
}
