package server

import (
	"net/http"
	"sync"
	"time"
)

// heartbeatInterval is well within the minute of silence that proxies commonly allow.
const heartbeatInterval = 15 * time.Second

// stream is an answer that comes in pieces, with a heartbeat between them. It
// begins with the first of either, so that an early failure has a status of its own.
type stream struct {
	c     *call
	media string

	mu        sync.Mutex  // held while a piece is written
	heartbeat *time.Timer // nil once it has stopped
}

// newStream sends filler as the heartbeat, so it must mean nothing to the client.
// The caller stops the heartbeat before its last piece.
func (c *call) newStream(media string, filler []byte) *stream {
	s := &stream{c: c, media: media}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat = time.AfterFunc(heartbeatInterval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.heartbeat == nil {
			return
		}
		s.heartbeat.Reset(heartbeatInterval)
		if c.body.ended.Load() { // an earlier answer would cut the request short
			c.begin(http.StatusOK, media)
			_ = c.write(filler) // a failure ends the request's context
		}
	})
	return s
}

func (s *stream) stopHeartbeat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat.Stop()
	s.heartbeat = nil
}

func (s *stream) write(piece []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.c.begin(http.StatusOK, s.media)
	return s.c.write(piece)
}

func (s *stream) writeLine(line []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.c.writeLine(http.StatusOK, s.media, line)
}
