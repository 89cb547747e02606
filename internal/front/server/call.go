package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
	"github.com/warmpool/warmpool/pool"
)

// writeChunk is how much a client must take within the stall timeout.
const writeChunk = 256 << 10

// call is one request and its answer.
type call struct {
	r       *http.Request
	w       http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
	query   url.Values
	body    *body

	budget *spool.Budget
	// spool has what is large in the request and in its result.
	spool       *spool.Spool
	reservation atomic.Pointer[spool.Reservation]

	status int // 0 until the answer has begun
	// failLate reports a problem once the answer has begun, if its format can.
	failLate func(*api.Problem) error
	// open begins an answer that is made of events, before it has one.
	open func() error
	// announce sends a script's call to the client, if the answer is made of events.
	announce func(api.Call) error
	gone     bool // the client is
	broken   bool // the answer must not end as a whole one does
}

func newCall(w http.ResponseWriter, r *http.Request, stall time.Duration, budget *spool.Budget) *call {
	c := &call{r: r, w: w, control: http.NewResponseController(w), stall: stall, budget: budget, spool: budget.New()}
	c.body = newBody(r, c.control, stall)
	return c
}

func (c *call) close() {
	c.release()
	c.spool.Close()
	c.body.close()
}

func (c *call) ctx() context.Context { return c.r.Context() }

// setQueueTimeout applies [api.HeaderQueueTimeout].
func (c *call) setQueueTimeout(always bool) error {
	var timeout api.Duration
	if text := c.r.Header.Get(api.HeaderQueueTimeout); text != "" {
		if err := timeout.UnmarshalText([]byte(text)); err != nil {
			return invalid(api.ErrBadRequest, "%s: %w", api.HeaderQueueTimeout, err)
		}
	}
	if always || timeout != 0 {
		c.r = c.r.WithContext(pool.WithQueueTimeout(c.ctx(), time.Duration(timeout)))
	}
	return nil
}

// explain names the shutdown, if that is what has cancelled the call.
func (c *call) explain(err error) error {
	if cause := context.Cause(c.ctx()); errors.Is(err, context.Canceled) && errors.Is(cause, ErrShutdown) {
		return &api.Error{Kind: api.KindOf(err), Err: cause}
	}
	return err
}

// accepts reports whether the client asked for media by name.
func (c *call) accepts(media string) bool {
	for _, header := range c.r.Header.Values("Accept") {
		for item := range strings.SplitSeq(header, ",") {
			if name, _, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), media) {
				return true
			}
		}
	}
	return false
}

// begin starts the answer, unless that has been done.
func (c *call) begin(status int, media string) {
	if c.status != 0 {
		return
	}
	c.status = status
	header := c.w.Header()
	if media != "" {
		header.Set("Content-Type", media)
		header.Set("X-Content-Type-Options", "nosniff")
	}
	if !c.body.ended.Load() && c.r.ProtoMajor == 1 {
		header.Set("Connection", "close") // or net/http would wait for the rest first
	}
	c.w.WriteHeader(status)
}

// write sends p at once. It fails if the client stops reading.
func (c *call) write(p []byte) error {
	// In HTTP/2 a deadline ends the stream even when nothing is being written.
	defer func() { _ = c.control.SetWriteDeadline(time.Time{}) }()
	var err error
	for chunk := range slices.Chunk(p, writeChunk) {
		_ = c.control.SetWriteDeadline(time.Now().Add(c.stall)) // only a test's writer has none
		if _, err = c.w.Write(chunk); err != nil {
			break
		}
	}
	if err == nil {
		err = c.control.Flush()
	}
	c.gone = c.gone || err != nil
	return err
}

func (c *call) send(status int, media string, body []byte) error {
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status, media)
	return c.write(body)
}

func (c *call) sendJSON(status int, media string, value any) error {
	line, err := api.Line(value)
	if err != nil {
		return err
	}
	if c.spool.IsPlain(line) {
		return c.send(status, media, line)
	}
	return c.writeLine(status, media, line)
}

// writeLine sends a line of JSON, with what its stand-ins stand for.
func (c *call) writeLine(status int, media string, line []byte) error {
	write := func(p []byte) error {
		c.begin(status, media)
		return c.write(p)
	}
	if c.spool.IsPlain(line) {
		return write(line)
	}
	return c.spool.Expand(writerFunc(write), line)
}

// fail tells the client of a problem, in whichever way is still open.
func (c *call) fail(problem *api.Problem) {
	err := errors.ErrUnsupported
	switch {
	case c.status == 0:
		if problem.Code == "exhausted" {
			c.w.Header().Set("Retry-After", "1")
		}
		err = c.sendJSON(problem.Status, api.MediaProblem, problem)
	case c.failLate != nil:
		err = c.failLate(problem)
	}
	c.broken = err != nil && c.status != http.StatusSwitchingProtocols
}

// writerFunc is an [io.Writer] that takes all or fails.
type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
