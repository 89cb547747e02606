package local

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// invalid marks the caller's mistake, both for [api.KindOf] and for [errors.Is].
func invalid(err error) error {
	return &api.Error{Kind: api.KindInvalid, Err: fmt.Errorf("%w: %w", pool.ErrInvalid, err)}
}

// notRun gives its kind to an error that came before any command.
func notRun(err error) error { return withKind(err, api.KindNotRun) }

// escapePath makes the error of a file call name its file as a listing does.
func escapePath(err error) error {
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost is the call's own
		return &fs.PathError{Op: e.Op, Path: api.EscapeName(e.Path), Err: e.Err}
	}
	return err
}

// classify gives an error of Exec or Start its kind.
func classify(err error) error {
	if errors.Is(err, container.ErrNotRun) {
		return notRun(err)
	}
	return withKind(err, api.KindUnknown)
}

// withKind gives err the kind, unless trying again as it is cannot help. With its
// shell's folder gone, it would do harm: the command would run in another.
func withKind(err error, kind api.ErrorKind) error {
	if errors.Is(err, security.ErrRefused) || errors.Is(err, pool.ErrInvalid) || errors.Is(err, pool.ErrNotFound) ||
		errors.Is(err, container.ErrDirGone) || errors.Is(err, container.ErrUnenforceable) {
		kind = api.KindInvalid
	}
	return &api.Error{Kind: kind, Err: err}
}
