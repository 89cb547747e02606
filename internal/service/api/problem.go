package api

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// The failures that only HTTP has.
var (
	ErrBadRequest   = errors.New("bad request")
	ErrUnauthorized = errors.New("unauthorized")
	ErrCrossOrigin  = errors.New("cross-origin request")
	ErrNoRoute      = errors.New("no such route")
	ErrMethod       = errors.New("method not allowed")
	ErrStalled      = errors.New("the client stalled")
	ErrRange        = errors.New("the range is not in the file")
	ErrBodyTooLarge = errors.New("the request is too large")
)

// Problem is an error as it travels over HTTP, in the form of RFC 9457.
type Problem struct {
	Status    int       `json:"status"`
	Title     string    `json:"title"`
	Detail    string    `json:"detail" doc:"For people. It may change."`
	Code      string    `json:"code" doc:"For programs. A code never changes, but new ones may appear."`
	Causes    []string  `json:"causes,omitempty" doc:"Further codes that apply."`
	ErrorKind ErrorKind `json:"error_kind,omitzero"`
	Op        string    `json:"op,omitzero" doc:"The file operation that failed."`
	Path      string    `json:"path,omitzero" doc:"The file that it failed on."`
	Workspace string    `json:"workspace,omitzero" doc:"The workspace that is lost."`
	SavedAt   time.Time `json:"saved_at,omitzero" doc:"When it was last saved, if ever."`
}

// Class is a class of errors, with its name and status in HTTP.
type Class struct {
	Code   string
	Status int
	err    error
}

// These stand for errors that are told by their type, or by having no class.
var (
	errWorkspaceLost = errors.New("the workspace is lost")
	errRejected      = errors.New("the container rejected the call")
	errInternal      = errors.New("internal error")
)

// Classes is the table that the server and the client share. The first that an
// error matches gives its code, so a cause comes after what it may have caused.
var Classes = []Class{
	{"unauthorized", http.StatusUnauthorized, ErrUnauthorized},
	{"cross_origin", http.StatusForbidden, ErrCrossOrigin},
	{"no_route", http.StatusNotFound, ErrNoRoute},
	{"method_not_allowed", http.StatusMethodNotAllowed, ErrMethod},
	{"stalled", http.StatusRequestTimeout, ErrStalled},
	{"body_too_large", http.StatusRequestEntityTooLarge, ErrBodyTooLarge},
	{"bad_range", http.StatusRequestedRangeNotSatisfiable, ErrRange},
	{"bad_request", http.StatusBadRequest, ErrBadRequest},

	{"refused", http.StatusForbidden, security.ErrRefused},
	{"invalid", http.StatusBadRequest, pool.ErrInvalid},
	{"unenforceable", http.StatusBadRequest, container.ErrUnenforceable},
	{"not_found", http.StatusNotFound, pool.ErrNotFound},
	{"released", http.StatusConflict, pool.ErrReleased},
	{"exists", http.StatusConflict, pool.ErrExists},
	{"over_limit", http.StatusConflict, pool.ErrLimit},
	{"in_use", http.StatusConflict, pool.ErrInUse},
	{"workspace_lost", http.StatusConflict, errWorkspaceLost},
	{"workspace_unreachable", http.StatusServiceUnavailable, pool.ErrUnreachable},
	{"save_missing", http.StatusConflict, pool.ErrSaveMissing},
	{"save_damaged", http.StatusConflict, pool.ErrSaveDamaged},
	{"restless", http.StatusConflict, pool.ErrRestless},
	{"state_folder", http.StatusInternalServerError, pool.ErrStateFolder},
	{"stopped", http.StatusConflict, pool.ErrStopped},
	{"expired", http.StatusConflict, pool.ErrExpired},
	{"exhausted", http.StatusServiceUnavailable, pool.ErrExhausted},
	{"closed", http.StatusServiceUnavailable, pool.ErrClosed},
	{"engine_unavailable", http.StatusServiceUnavailable, container.ErrUnavailable},
	{"container_lost", http.StatusBadGateway, container.ErrLost},
	{"unknown_outcome", http.StatusBadGateway, container.ErrUnknownOutcome},
	{"directory_gone", http.StatusConflict, container.ErrDirGone},
	{"no_process", http.StatusNotFound, container.ErrNoProcess},
	{"no_interpreter", http.StatusNotFound, container.ErrNoInterpreter},
	{"file_too_large", http.StatusUnprocessableEntity, container.ErrTooLarge},

	{"file_not_found", http.StatusNotFound, syscall.ENOENT},
	{"permission_denied", http.StatusForbidden, syscall.EACCES},
	{"not_permitted", http.StatusForbidden, syscall.EPERM},
	{"read_only", http.StatusForbidden, syscall.EROFS},
	{"file_exists", http.StatusConflict, syscall.EEXIST},
	{"not_empty", http.StatusConflict, syscall.ENOTEMPTY},
	{"is_a_directory", http.StatusConflict, syscall.EISDIR},
	{"not_a_directory", http.StatusConflict, syscall.ENOTDIR},
	{"link_loop", http.StatusConflict, syscall.ELOOP},
	{"cross_device", http.StatusConflict, syscall.EXDEV},
	{"no_space", http.StatusConflict, syscall.ENOSPC},
	{"busy", http.StatusConflict, syscall.EBUSY},
	{"try_again", http.StatusConflict, syscall.EAGAIN},
	{"connection_refused", http.StatusConflict, syscall.ECONNREFUSED},
	{"name_too_long", http.StatusBadRequest, syscall.ENAMETOOLONG},
	{"arguments_too_long", http.StatusBadRequest, syscall.E2BIG},
	{"invalid_argument", http.StatusBadRequest, syscall.EINVAL},
	{"invalid_path", http.StatusBadRequest, fs.ErrInvalid},

	{"rejected", http.StatusUnprocessableEntity, errRejected},
	{"not_run", http.StatusUnprocessableEntity, container.ErrNotRun},
	{"internal", http.StatusInternalServerError, errInternal},
}

// NewProblem describes err so that [Problem.Err] can rebuild it.
func NewProblem(err error) *Problem {
	p := &Problem{Detail: err.Error()}
	if e, ok := errors.AsType[*Error](err); ok {
		p.ErrorKind = e.Kind
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		p.Op, p.Path = e.Op, e.Path
	}
	if e, ok := errors.AsType[*pool.LostError](err); ok {
		p.Workspace, p.SavedAt = e.Name, e.SavedAt
		err = errors.Join(err, errWorkspaceLost)
	}
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Unwrap() == nil {
		err = errors.Join(err, errRejected)
	}
	if !p.classify(err) {
		byKind := map[ErrorKind]error{KindInvalid: pool.ErrInvalid, KindNotRun: container.ErrNotRun}
		p.classify(cmp.Or(byKind[p.ErrorKind], errInternal))
	}
	return p
}

func (p *Problem) classify(err error) bool {
	for _, class := range Classes {
		switch {
		case !errors.Is(err, class.err):
		case p.Code == "":
			p.Code, p.Status, p.Title = class.Code, class.Status, http.StatusText(class.Status)
		default:
			p.Causes = append(p.Causes, class.Code)
		}
	}
	return p.Code != ""
}

// Err returns an error with the text, the classes and the kind of the one that
// p describes. Codes that it does not know are left out.
func (p *Problem) Err() error {
	var causes []error
	for _, class := range Classes {
		if class.Code == p.Code || slices.Contains(p.Causes, class.Code) {
			causes = append(causes, class.err)
		}
	}
	cause := errors.New(p.Detail)
	if len(causes) > 0 {
		cause = causes[0]
	}
	if p.Workspace != "" {
		causes = append(causes, &pool.LostError{Name: p.Workspace, SavedAt: p.SavedAt, Err: container.ErrLost})
	}
	if p.Op != "" {
		causes = append(causes, &fs.PathError{Op: p.Op, Path: p.Path, Err: cause})
	}
	var err error = &remoteError{text: p.Detail, causes: causes}
	if p.ErrorKind != "" {
		err = &Error{Kind: p.ErrorKind, Err: err}
	}
	return err
}

type remoteError struct {
	text   string
	causes []error
}

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.causes }
