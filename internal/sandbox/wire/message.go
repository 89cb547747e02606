package wire

import "time"

// Op names what a [Request] asks for.
type Op string

// The operations, with the fields that each one reads and returns.
const (
	OpPing   Op = "ping"
	OpCancel Op = "cancel" // Target
	OpSetup  Op = "setup"  // Setup → Report
	OpReset  Op = "reset"
	OpExec   Op = "exec"      // Exec, input → output, Exit
	OpStop   Op = "terminate" // Grace: SIGTERM for every process, then a wait; Flag: then SIGKILL, and a wait until every end is recorded

	OpKillAll Op = "killall" // SIGKILL for every process, and a wait until none is left

	OpSignalExec Op = "signalexec" // Target: an Exec.Handle, Signal

	OpRead      Op = "read"      // Path, Limit → output
	OpReadRange Op = "readrange" // Path, Offset, Limit: the length, unless it is negative → output, Files
	OpLstat     Op = "lstat"     // Path → Files
	OpReadLink  Op = "readlink"  // Path → Link
	OpRename    Op = "rename"    // Path, To
	OpWrite     Op = "write"     // Path, Mode, input
	OpStat      Op = "stat"      // Path → Files
	OpList      Op = "list"      // Path → Files
	OpMkdir     Op = "mkdir"     // Path, Mode
	OpRemove    Op = "remove"    // Path
	OpRemoveAll Op = "removeall" // Path
	OpPack      Op = "pack"      // Path → a tar as output
	OpUnpack    Op = "unpack"    // Path, a tar as input
	OpLimitDisk Op = "limitdisk" // Limit: replaces Setup.DiskLimit
)

// Request starts a call.
type Request struct {
	Op Op
	// ID, Input and More are set by [Client.Call].
	ID    uint64
	Input []byte `cbor:",omitempty"`
	More  bool   `cbor:",omitempty"`

	Target uint64        `cbor:",omitempty"`
	Path   string        `cbor:",omitempty"`
	To     string        `cbor:",omitempty"`
	Mode   uint32        `cbor:",omitempty"` // an fs.FileMode
	Limit  int64         `cbor:",omitempty"`
	Grace  time.Duration `cbor:",omitempty"`
	Exec   *Exec         `cbor:",omitempty"`
	Setup  *Setup        `cbor:",omitempty"`

	Process  int       `cbor:",omitempty"`
	Offset   int64     `cbor:",omitempty"`
	Flag     bool      `cbor:",omitempty"`
	Signal   string    `cbor:",omitempty"`
	Port     int       `cbor:",omitempty"`
	Terminal *Terminal `cbor:",omitempty"`
	Persist  *Persist  `cbor:",omitempty"`
	Save     *Save     `cbor:",omitempty"`
	Cell     *Cell     `cbor:",omitempty"`
}

// Reply ends a call.
type Reply struct {
	Err *Error `cbor:",omitempty"`
	// Stdout and Stderr are the last of the output. [Client.Call] passes them on
	// to its writers.
	Stdout []byte `cbor:",omitempty"`
	Stderr []byte `cbor:",omitempty"`

	// Clean means that the call ended with a reset that passed.
	Clean bool `cbor:",omitempty"`

	// Unwritten is the one of [Exec.Files] that Err is about, from 1.
	Unwritten int `cbor:",omitempty"`

	Exit   *Exit      `cbor:",omitempty"`
	Report *Report    `cbor:",omitempty"`
	Files  []FileInfo `cbor:",omitempty"`
	Link   string     `cbor:",omitempty"`

	Processes   []Process `cbor:",omitempty"`
	Offset      int64     `cbor:",omitempty"`
	Flag        bool      `cbor:",omitempty"`
	Fingerprint uint64    `cbor:",omitempty"`
	Saved       *Saved    `cbor:",omitempty"`

	CellEnd      *CellEnd      `cbor:",omitempty"`
	Interpreters []Interpreter `cbor:",omitempty"`
}

// Exec describes a command.
type Exec struct {
	Args    []string
	Env     map[string]string `cbor:",omitempty"`
	Dir     string            `cbor:",omitempty"`
	Timeout time.Duration     `cbor:",omitempty"` // 0 is none
	Merge   bool              `cbor:",omitempty"`
	Files   []File            `cbor:",omitempty"` // written first
	// Control gives the input to descriptor 3 and not to stdin, and sends what is
	// written to descriptor 4 as control frames.
	Control bool `cbor:",omitempty"`
	// Handle, unless it is 0, names the command for OpSignalExec. One control frame then says that it runs.
	Handle uint64 `cbor:",omitempty"`
	// WaitDelay replaces [KillGrace], unless it is 0. Negative is none.
	WaitDelay time.Duration `cbor:",omitempty"`
	// DetachAfter, unless it is 0, is when the command becomes a background process. The
	// reply then describes that in Processes, with the output so far as its OutputBytes.
	DetachAfter time.Duration `cbor:",omitempty"`
	// Reset asks for an OpReset before the reply, if no other call is in progress.
	Reset bool `cbor:",omitempty"`
	// A stream with a cap comes back in the reply. One without is sent as it comes.
	StdoutCap int `cbor:",omitempty"`
	StderrCap int `cbor:",omitempty"`
	Keep      int `cbor:",omitempty"` // a demux.Keep

	// CPUTime and Memory limit the command, unless they are 0. So does Stack, unless it is negative.
	CPUTime       time.Duration `cbor:",omitempty"`
	Memory, Stack int64         `cbor:",omitempty"`
	// StdinPath replaces the input. StdinFile and StdoutFile ask for regular files in place of pipes.
	StdinPath             string `cbor:",omitempty"`
	StdinFile, StdoutFile bool   `cbor:",omitempty"`

	Terminal *Terminal   `cbor:",omitempty"`
	State    *ShellState `cbor:",omitempty"`
}

// File is a small file that comes with a command.
type File struct {
	Path string
	Mode uint32 // an fs.FileMode
	Data []byte
}

// MaxCap is the largest cap that the guest holds in its own memory.
const MaxCap = 2 << 20

// KillGrace is the time between SIGTERM and SIGKILL when a command is ended.
const KillGrace = time.Second

// MaxWaitDelay bounds [Exec.WaitDelay].
const MaxWaitDelay = time.Hour

// Grace returns that time for e, which may be nil.
func (e *Exec) Grace() time.Duration {
	if e == nil || e.WaitDelay == 0 {
		return KillGrace
	}
	return max(e.WaitDelay, 0)
}

// Exit says how a command ended.
type Exit struct {
	Code     int    `cbor:",omitempty"`
	Signal   string `cbor:",omitempty"`
	TimedOut bool   `cbor:",omitempty"`
	// Canceled means that its call was cancelled while it ran.
	Canceled bool `cbor:",omitempty"`
	// OverCPU and OverMemory mean that it passed [Exec.CPUTime] or [Exec.Memory].
	OverCPU, OverMemory bool `cbor:",omitempty"`
	// Forked means that it came from the interpreter of [Setup.Preload].
	Forked bool `cbor:",omitempty"`
	// What the container ran into while the command ran. Scratch space that was
	// full before counts only for a failure.
	OOM         bool   `cbor:",omitempty"`
	PidsFull    bool   `cbor:",omitempty"`
	FullScratch string `cbor:",omitempty"` // the folder
	// DiskFull means that it was ended for [Setup.DiskLimit], or that the files passed that while it ran.
	DiskFull bool `cbor:",omitempty"`

	StdoutDropped int64 `cbor:",omitempty"`
	StderrDropped int64 `cbor:",omitempty"`
	Wall, CPU     time.Duration
	MaxRSS        int64
	State         *ShellState `cbor:",omitempty"`
}

// FileInfo describes a file.
type FileInfo struct {
	Name    string
	Size    int64
	Mode    uint32 // an fs.FileMode
	ModTime int64  // Unix nanoseconds
	ID      FileID `cbor:",omitempty"`
}

// FileID tells a file from one that has replaced it. Only [OpReadRange] gives one.
type FileID uint64

// MaxFiles is the most entries that OpList returns.
const MaxFiles = 100_000
