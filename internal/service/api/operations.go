package api

import (
	"io"
	"io/fs"
	"math"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// The operations on a [Sandbox]. The server's route, its part of the OpenAPI
// document and the client's call all follow from an entry here.
var (
	OpReadFile = newAction(
		Route{ID: "readFile", At: "GET /file", Summary: "Download a file, or the part that the query or a Range header names", Media: MediaBytes},
		func(in *ReadFileArgs) Parts {
			return Parts{Params: []Arg{arg(pathParam, &in.Path), arg(offsetParam, &in.Offset), arg(lengthParam, &in.Length)}, Download: &in.To}
		})

	OpWriteFile = newAction(
		Route{ID: "writeFile", At: "PUT /file", Summary: "Upload a file, and make its parents", Media: MediaBytes},
		func(in *WriteFileArgs) Parts {
			return Parts{Params: []Arg{arg(pathParam, &in.Path), arg(modeParam, &in.Mode)}, Upload: &in.From}
		})

	OpRemoveFile = newAction(
		Route{ID: "removeFile", At: "DELETE /file", Summary: "Remove a file or a folder"},
		func(in *RemoveArgs) Parts {
			return Parts{Params: []Arg{arg(pathParam, &in.Path), arg(recursiveParam, &in.Recursive)}}
		})

	OpStat = newOp[string, FileInfo](
		Route{ID: "stat", At: "GET /stat", Summary: "Describe a file"}, pathParts)

	OpLstat = newOp[string, FileInfo](
		Route{ID: "lstat", At: "GET /lstat", Summary: "Describe a file, or a symbolic link itself"}, pathParts)

	OpReadLink = newOp[string, Link](
		Route{ID: "readLink", At: "GET /link", Summary: "Read a symbolic link"}, pathParts)

	OpRename = newAction(
		Route{ID: "rename", At: "POST /rename", Summary: "Move a file or a folder within its file system"},
		func(in *RenameArgs) Parts {
			return Parts{Params: []Arg{arg(pathParam, &in.Path), arg(toParam, &in.To)}}
		})

	OpReadDir = newOp[string, FileList](
		Route{ID: "readDir", At: "GET /dir", Summary: "List a folder"}, pathParts)

	OpReadTar = newAction(
		Route{ID: "readTar", At: "GET /tar", Summary: "Download a folder's contents", Media: MediaTar}, downloadParts)

	OpWriteTar = newAction(
		Route{ID: "writeTar", At: "PUT /tar", Summary: "Unpack an archive into a folder", Media: MediaTar},
		func(in *WriteTarArgs) Parts { return Parts{Params: []Arg{arg(pathParam, &in.Path)}, Upload: &in.From} })

	OpStart = newOp[Exec, Process](
		Route{ID: "startProcess", At: "POST /processes", Summary: "Start a background process", Large: true, Command: true},
		func(in *Exec) Parts { return Parts{Body: in} })

	OpProcesses = newOp[struct{}, ProcessList](
		Route{ID: "listProcesses", At: "GET /processes", Summary: "List the background processes"},
		func(*struct{}) Parts { return Parts{} })

	OpOutput = newOp[OutputArgs, Output](
		Route{ID: "output", At: "GET /processes/{id}/output", Summary: "Read a process's output, or follow it to its end"},
		func(in *OutputArgs) Parts {
			return Parts{Params: []Arg{arg(idParam, &in.ID), arg(offsetParam, &in.Offset), arg(waitParam, &in.Wait)}}
		})

	OpWriteStdin = newAction(
		Route{ID: "writeStdin", At: "POST /processes/{id}/stdin", Summary: "Write to a process's stdin", Large: true},
		func(in *StdinArgs) Parts { return Parts{Params: []Arg{arg(idParam, &in.ID)}, Body: &in.Input} })

	OpSignal = newAction(
		Route{ID: "signal", At: "POST /processes/{id}/signal", Summary: "Signal a process and all that it started"},
		func(in *SignalArgs) Parts { return Parts{Params: []Arg{arg(idParam, &in.ID)}, Body: &in.Signal} })

	OpWait = newOp[int, Process](
		Route{ID: "wait", At: "GET /processes/{id}/wait", Summary: "Wait until a process has ended"},
		func(id *int) Parts { return Parts{Params: []Arg{arg(idParam, id)}} })

	OpInterpreters = newOp[struct{}, InterpreterList](
		Route{ID: "listInterpreters", At: "GET /interpreters", Summary: "List the interpreters that run"},
		func(*struct{}) Parts { return Parts{} })

	OpInterruptCell = newAction(
		Route{ID: "interruptCell", At: "POST /interpreters/{interpreter}/interrupt", Summary: "Interrupt the cell that an interpreter is running, if any"}, interpreterParts)

	OpRestartInterpreter = newAction(
		Route{ID: "restartInterpreter", At: "POST /interpreters/{interpreter}/restart", Summary: "Start an interpreter anew, with no variables"}, interpreterParts)

	OpRemoveInterpreter = newAction(
		Route{ID: "removeInterpreter", At: "DELETE /interpreters/{interpreter}", Summary: "End an interpreter, and all that it started"}, interpreterParts)
)

var (
	pathParam = TextParam("path", "A path in the container. A relative one starts at the workdir.",
		`^[^\x00]+$`, "a path, with no NUL").Must()
	toParam     = TextParam("to", "The new path. A file that is there is replaced.", `^[^\x00]+$`, "a path, with no NUL").Must()
	lengthParam = IntParam("length", "The most bytes that are wanted, or 0 for all.", 0, 1<<53)
	modeParam   = TextParam("mode", "The file's mode. By default an existing file keeps its own, and a new one gets 644.",
		`^0?([1-7][0-7]{2}|0[1-7][0-7]|00[1-7])$`, "three octal digits, such as 644, but not 000")
	recursiveParam = BoolParam("recursive", "Remove all that is below the path too. A missing path is then no error.")

	idParam     = IntParam("id", "The process's id.", 0, math.MaxInt32).OfPath()
	offsetParam = IntParam("offset", "The first byte that is wanted.", 0, 1<<53)
	waitParam   = BoolParam("wait", "Block until there is output or the process has ended.")

	interpreterParam = TextParam("interpreter", "The interpreter's name.", wire.InterpreterPattern, wire.InterpreterWant).OfPath()
)

func interpreterParts(name *string) Parts { return Parts{Params: []Arg{arg(interpreterParam, name)}} }

func pathParts(path *string) Parts { return Parts{Params: []Arg{arg(pathParam, path)}} }

func downloadParts(in *ReadArgs) Parts {
	return Parts{Params: []Arg{arg(pathParam, &in.Path)}, Download: &in.To}
}

// These are the arguments of the operations that take more than one.

type (
	ReadArgs struct {
		Path string
		To   io.Writer
	}
	ReadFileArgs struct {
		Path           string
		Offset, Length int64 // a Length of 0 is all the rest
		To             io.Writer
	}
	RenameArgs    struct{ Path, To string }
	WriteFileArgs struct {
		Path string
		From io.Reader
		Mode fs.FileMode // 0 leaves an existing file its own
	}
	WriteTarArgs struct {
		Path string
		From io.Reader
	}
	RemoveArgs struct {
		Path      string
		Recursive bool
	}
	OutputArgs struct {
		ID     int
		Offset int64
		Wait   bool
	}
	StdinArgs struct {
		ID    int
		Input Input
	}
	SignalArgs struct {
		ID     int
		Signal Signal
	}
)

// Link is a symbolic link.
type Link struct {
	Target string `json:"target"`
}

// Input is for a background process's stdin.
type Input struct {
	Data Data `json:"data,omitzero"`
	End  bool `json:"end,omitzero" doc:"Close stdin after data."`
}

// Signal names a signal to send.
type Signal struct {
	Signal string `json:"signal" example:"TERM"`
}

// ProcessList lists the background processes.
type ProcessList struct {
	Processes []Process `json:"processes"`
}

// FileList lists a folder.
type FileList struct {
	Files []FileInfo `json:"files"`
}
