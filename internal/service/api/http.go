package api

import (
	"time"

	"github.com/warmpool/warmpool/container"
)

// The media types of the HTTP API, which docs/reference/http.md describes.
const (
	MediaJSON    = "application/json"
	MediaProblem = "application/problem+json"
	MediaEvents  = "application/x-ndjson"
	MediaBytes   = "application/octet-stream"
	MediaTar     = "application/x-tar"
	// MediaFrames is a download in the frames of package demux: the bytes as
	// stdout, and then, if it failed, a [Problem] as stderr.
	MediaFrames = "application/vnd.warmpool.frames"
)

// Event is a line of a streamed answer, or a text message from the server on a
// WebSocket. The last one is a result or an error.
type Event[R any] struct {
	Type     string   `json:"type" enum:"stdout,stderr,output,credit,call,result,error"`
	Offset   *int64   `json:"offset,omitzero" doc:"In an output event, where data starts."`
	Data     Data     `json:"data,omitzero"`
	Messages int      `json:"messages,omitzero" doc:"In a credit event, how many more messages of input the server has room for."`
	Call     *Call    `json:"call,omitzero"`
	Result   *R       `json:"result,omitzero"`
	Error    *Problem `json:"error,omitzero"`
}

// Control is a text message from the client on a WebSocket, after its request.
type Control struct {
	Type string `json:"type" enum:"end,resize"`
	container.TerminalSize
}

// The types of an [Event] and of a [Control].
const (
	EventStdout = "stdout"
	EventStderr = "stderr"
	EventOutput = "output"
	EventCredit = "credit"
	EventCall   = "call"
	EventResult = "result"
	EventError  = "error"

	ControlEnd    = "end"
	ControlResize = "resize"
)

// The first byte of a binary message from the server, or of a frame.
const (
	StreamStdout = 1
	StreamStderr = 2
)

// MaxInputMessage bounds a client's message on a WebSocket, after its request.
const MaxInputMessage = 64 << 10

// StallTimeout is how long a client may leave a read, a write or a ping waiting.
const StallTimeout = time.Minute

// NewName names a fork.
type NewName struct {
	Name string `json:"name"`
}

// ResumeOptions is the optional body of a resume.
type ResumeOptions struct {
	Force bool `json:"force,omitzero" doc:"Give up a container that stays out of reach, with its processes and any files that die with it."`
}

// WorkspaceList is an object, as each list is, so that it can gain keys.
type WorkspaceList struct {
	Workspaces []Workspace `json:"workspaces"`
}

// SnapshotList lists the snapshots.
type SnapshotList struct {
	Snapshots []Snapshot `json:"snapshots"`
}

// HeaderQueueTimeout has a [Duration]. The call then waits for a container until
// the queue ahead of it has not moved for that long.
const HeaderQueueTimeout = "Warmpool-Queue-Timeout"
