package wire

import (
	"errors"
	"io/fs"
	"syscall"
)

// Error is a failure inside the guest. Its cause travels by name, because the
// host's system may number errors differently.
type Error struct {
	Text  string
	Cause string `cbor:",omitempty"`
	// Path is the file that Text is about, if any.
	Path string `cbor:",omitempty"`
}

// ErrTooLarge is the cause when a file is above [Request.Limit].
var ErrTooLarge = errors.New("file too large")

// ErrNotRegular is the cause when a file is a FIFO, a socket or a device.
var ErrNotRegular = errors.New("not a regular file")

// ErrNoProcess is the cause when [Request.Process] is not known.
var ErrNoProcess = errors.New("no such background process")

// ErrNoInterpreter is the cause when [Cell.Interpreter] is not known.
var ErrNoInterpreter = errors.New("no such interpreter")

// ErrDirGone is the cause when the folder of [Exec.State] cannot be entered.
var ErrDirGone = errors.New("the shell's working directory is gone")

// ErrRestless is the cause when a save has found no moment at which the files stood still.
var ErrRestless = errors.New("the files kept changing under a process that cannot be paused, so nothing was saved: end that process")

// ErrUnenforceable is the cause when a limit of an [Exec] cannot be enforced.
var ErrUnenforceable = errors.New("the limit cannot be enforced")

// ErrPreload is the cause when the interpreter of [Setup.Preload] does not start.
var ErrPreload = errors.New("cannot preload Python")

var causes = map[string]error{
	"EACCES": syscall.EACCES, "EAGAIN": syscall.EAGAIN, "E2BIG": syscall.E2BIG,
	"EBUSY": syscall.EBUSY, "EEXIST": syscall.EEXIST, "EINVAL": syscall.EINVAL,
	"EISDIR": syscall.EISDIR, "ELOOP": syscall.ELOOP, "ENAMETOOLONG": syscall.ENAMETOOLONG,
	"ENOENT": syscall.ENOENT, "ENOSPC": syscall.ENOSPC, "ENOTDIR": syscall.ENOTDIR,
	"ENOTEMPTY": syscall.ENOTEMPTY, "EPERM": syscall.EPERM, "EROFS": syscall.EROFS,
	"EXDEV": syscall.EXDEV, "ECONNREFUSED": syscall.ECONNREFUSED, "limit": ErrTooLarge, "process": ErrNoProcess, "dir": ErrDirGone,
	"restless": ErrRestless, "unenforced": ErrUnenforceable, "preload": ErrPreload, "special": ErrNotRegular, "interpreter": ErrNoInterpreter,
}

// Fail returns the reply for a call that ended with err, which may be nil.
func Fail(err error) *Reply {
	if err == nil {
		return &Reply{}
	}
	e := &Error{Text: err.Error()}
	if pe, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapper's text must stay whole
		e.Path, e.Text = pe.Path, pe.Err.Error()
	}
	for name, cause := range causes {
		if errors.Is(err, cause) {
			e.Cause = name
		}
	}
	return &Reply{Err: e}
}

func (e *Error) Error() string { return e.Text }

// Unwrap returns the host's own value for the cause, or nil.
func (e *Error) Unwrap() error { return causes[e.Cause] }
