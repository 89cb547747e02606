package demux

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
)

// The frame types, as Docker numbers them.
const (
	frameStdin = iota
	frameStdout
	frameStderr
	frameDaemon
)

const (
	headerSize    = 8
	maxDaemonText = 4 << 10
)

// DaemonError is a failure that the daemon reported inside the stream.
type DaemonError struct {
	// Message is the daemon's text, cut at 4 KiB.
	Message string
}

func (e *DaemonError) Error() string { return "error from the daemon: " + e.Message }

// Reader yields the stdout bytes of a framed stream. It is not safe for
// concurrent use.
type Reader struct {
	src    io.Reader
	stderr io.Writer
	left   int64 // unread bytes of the current stdout frame
	err    error
	header [headerSize]byte // a field, so that reading into it allocates nothing
	buf    []byte           // for the other frame types; made on first use
}

// NewReader returns a Reader of the framed stream r. Stderr frames are written
// to stderr from within Read, or discarded if it is nil.
//
// The Reader never reads ahead, so each frame costs at least two reads of r.
// Buffer r if those are system calls.
func NewReader(r io.Reader, stderr io.Writer) *Reader {
	if stderr == nil {
		stderr = io.Discard
	}
	return &Reader{src: r, stderr: stderr}
}

// Read reads stdout bytes straight into p, from one frame at most.
//
// It returns [io.EOF] if the stream ends between frames, [io.ErrUnexpectedEOF]
// if it ends inside one, and a [*DaemonError] if the daemon sent one. Any error
// is final: every later call returns it again.
func (r *Reader) Read(p []byte) (int, error) {
	for r.err == nil && r.left == 0 && len(p) > 0 {
		r.err = r.nextFrame()
	}
	if r.err != nil || len(p) == 0 {
		return 0, r.err
	}
	var n int
	n, r.err = r.readPayload(p, r.left)
	r.left -= int64(n)
	return n, r.err
}

// nextFrame reads a header, and its payload too unless that is stdout.
func (r *Reader) nextFrame() error {
	h := r.header[:]
	if _, err := io.ReadFull(r.src, h); err != nil {
		return err
	}
	if h[0] > frameDaemon || h[1]|h[2]|h[3] != 0 {
		return fmt.Errorf("demux: %q is not a frame header", h)
	}
	size := int64(binary.BigEndian.Uint32(h[4:]))
	switch h[0] {
	case frameStderr:
		return r.copyPayload(r.stderr, size)
	case frameDaemon:
		var text strings.Builder
		if err := r.copyPayload(&text, min(size, maxDaemonText)); err != nil {
			return err
		}
		return &DaemonError{Message: strings.TrimSpace(text.String())}
	default: // Docker's API has a stdin frame written to stdout.
		r.left = size
		return nil
	}
}

// readPayload reads once from a frame that has left bytes to go.
func (r *Reader) readPayload(p []byte, left int64) (int, error) {
	n, err := r.src.Read(p[:min(int64(len(p)), left)])
	if err == io.EOF {
		if int64(n) < left {
			return n, io.ErrUnexpectedEOF
		}
		return n, nil
	}
	return n, err
}

func (r *Reader) copyPayload(w io.Writer, left int64) error {
	if r.buf == nil {
		r.buf = make([]byte, 16<<10)
	}
	for left > 0 {
		n, readErr := r.readPayload(r.buf, left)
		left -= int64(n)
		if n > 0 {
			written, err := w.Write(r.buf[:n])
			if err == nil && written < n {
				err = io.ErrShortWrite
			}
			if err != nil {
				return fmt.Errorf("demux: writing stderr: %w", err)
			}
		}
		if readErr != nil {
			return readErr
		}
	}
	return nil
}
