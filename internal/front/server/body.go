package server

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/internal/service/api"
)

// lingerTime is how long the unwanted rest of a body is read after the answer.
// A client that is cut off while it writes may never read why.
const lingerTime = time.Second

// body is a request's body with a limit and a deadline. The service may abandon
// a Read of it, so it keeps that Read from outliving the handler.
type body struct {
	r        io.Reader
	control  *http.ResponseController
	stall    time.Duration
	declared int64
	ended    atomic.Bool // it was read to its end
	closing  atomic.Bool

	mu          sync.Mutex // held during a Read
	limit, read int64
	err         error
}

func newBody(r *http.Request, control *http.ResponseController, stall time.Duration) *body {
	b := &body{r: r.Body, control: control, stall: stall, declared: r.ContentLength}
	if r.ContentLength == 0 {
		b.err = io.EOF
		b.ended.Store(true)
	}
	return b
}

// restrict sets the limit, before the first Read.
func (b *body) restrict(limit int64) error {
	if b.limit = limit; b.declared > limit {
		return tooLarge(limit)
	}
	return nil
}

func tooLarge(limit int64) error {
	return invalid(api.ErrBodyTooLarge, "the limit is %s", units.BytesSize(float64(limit)))
}

func (b *body) discard(limit int64) error {
	if err := b.restrict(limit); err != nil || b.ended.Load() {
		return err
	}
	_, err := io.Copy(io.Discard, b)
	return err
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	if b.closing.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	_ = b.control.SetReadDeadline(time.Now().Add(b.stall))
	n, err := b.r.Read(p)
	if !b.closing.Load() {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	switch b.read += int64(n); {
	case b.read > b.limit:
		n, b.err = 0, tooLarge(b.limit)
	case err == nil:
	case errors.Is(err, io.EOF):
		b.err = io.EOF
		b.ended.Store(true)
	case errors.Is(err, os.ErrDeadlineExceeded):
		b.err = invalid(api.ErrStalled, "it sent nothing for %v", b.stall)
	default:
		// Not wrapped: an archive's reader must not take it for its own end.
		b.err = invalid(api.ErrBadRequest, "the body broke off: %v", err.Error())
	}
	return n, b.err
}

// close waits for a Read in progress, lets none follow, and lingers.
func (b *body) close() {
	b.closing.Store(true)
	if !b.ended.Load() {
		_ = b.control.SetReadDeadline(time.Now().Add(lingerTime))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended.Load() {
		_, _ = io.Copy(io.Discard, b.r)
	}
	b.err = http.ErrBodyReadAfterClose
}
