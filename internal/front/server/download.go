package server

import (
	"encoding/binary"
	"io"

	"github.com/warmpool/warmpool/internal/service/api"
)

// download answers with what read writes. Bare bytes cannot carry a late
// failure, which breaks the connection instead; frames carry it.
func (c *call) download(status int, media string, read func(io.Writer) error) error {
	if !c.r.ProtoAtLeast(1, 1) {
		return invalid(api.ErrBadRequest, "in HTTP/1.0 a broken download looks whole; use HTTP/1.1")
	}
	write := func(p []byte) error {
		c.begin(status, media)
		return c.write(p)
	}
	stopHeartbeat := func() {}
	if c.accepts(api.MediaFrames) {
		frames := c.newStream(api.MediaFrames, frame(api.StreamStdout, nil))
		media, stopHeartbeat = api.MediaFrames, frames.stopHeartbeat
		write = func(p []byte) error { return frames.write(frame(api.StreamStdout, p)) }
		c.failLate = func(problem *api.Problem) error {
			line, err := api.Line(problem)
			if err != nil {
				return err
			}
			return c.write(frame(api.StreamStderr, line))
		}
	}
	err := read(writerFunc(write))
	stopHeartbeat()
	if err == nil {
		c.begin(status, media) // an empty file
	}
	return err
}

func frame(stream byte, p []byte) []byte {
	header := append(make([]byte, 0, 8+len(p)), stream, 0, 0, 0)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(p))), p...)
}
