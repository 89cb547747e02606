package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/hashicorp/yamux"
)

// The parts of yamux's frame header that this file reads, from its spec.
const (
	muxHeaderSize = 12
	muxTypeData   = 0
	muxTypePing   = 2
	muxFlagSYN    = 1
)

// muxWindow is how much of one stream can be in flight or unread.
const muxWindow = 1 << 20

// muxBodySize returns the number of bytes that follow a header.
func muxBodySize(header []byte) int64 {
	if header[1] != muxTypeData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(header[8:]))
}

// muxConfig turns off every timer: silence never means that the peer is gone,
// since it may only be paused.
func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = math.MaxInt64
	config.StreamOpenTimeout = 0
	config.StreamCloseTimeout = 0
	config.MaxStreamWindowSize = muxWindow
	config.LogOutput = io.Discard
	return config
}

type muxConn struct {
	io.Reader
	io.Writer
	io.Closer
}

const maxJoined = 16 << 10

// joiner turns yamux's two writes for a small frame into one. Each write wakes every
// process between host and guest, which costs more than the copy.
type joiner struct {
	w    io.Writer
	held []byte
}

func (j *joiner) Write(p []byte) (int, error) {
	if len(j.held) == 0 && len(p) == muxHeaderSize && muxBodySize(p) > 0 && muxBodySize(p) <= maxJoined {
		j.held = append(j.held, p...)
		return len(p), nil
	}
	if len(j.held) == 0 {
		return j.w.Write(p)
	}
	frame := append(j.held, p...)
	j.held = frame[:0]
	if _, err := j.w.Write(frame); err != nil {
		return 0, err
	}
	return len(p), nil
}

// screen passes only the frames that an honest guest sends. Two others would
// spend the host's memory without bound: yamux starts a goroutine for each ping,
// and gives a window to each stream that is opened.
type screen struct {
	r      io.Reader
	header [muxHeaderSize]byte
	have   int   // bytes of header seen
	body   int64 // bytes left of the current frame
}

func (s *screen) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skip := min(s.body, int64(len(rest)))
		s.body -= skip
		rest = rest[skip:]

		copied := copy(s.header[s.have:], rest)
		rest = rest[copied:]
		if s.have += copied; s.have < muxHeaderSize {
			continue
		}
		s.have, s.body = 0, muxBodySize(s.header[:])
		if s.header[0] != 0 || s.header[1] >= muxTypePing || s.header[3]&muxFlagSYN != 0 || s.body > muxWindow {
			return 0, fmt.Errorf("%w: a frame that starts %x", ErrViolation, s.header)
		}
	}
	return n, err
}
