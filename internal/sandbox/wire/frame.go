package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

type kind byte

const (
	kindRequest kind = iota + 1
	kindInput
	kindEnd
	kindStdout
	kindStderr
	kindReply
	kindControl
)

const (
	headerSize = 5
	// ChunkSize is the largest payload of an input or output frame.
	ChunkSize = 128 << 10
	// maxMessage is the largest request or reply.
	maxMessage = 16 << 20
	// MaxItems is the longest list or map in one.
	MaxItems = 1 << 17
)

// ErrViolation ends a session whose peer sent garbage or missed a deadline.
var ErrViolation = errors.New("protocol violation")

// Strings travel as bytes: arguments and file names need not be UTF-8.
var (
	encoding = must(cbor.EncOptions{String: cbor.StringToByteString}.UserBufferEncMode())
	decoding = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: MaxItems, MaxMapPairs: MaxItems,
	}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A chunk is one frame's worth of memory, with space for the header in front.
type chunk [headerSize + ChunkSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func getChunk() *chunk { return chunks.Get().(*chunk) }

func (c *chunk) payload() []byte { return c[headerSize:] }

// send writes the first n bytes of the payload as one frame, in one Write.
func (c *chunk) send(w io.Writer, k kind, n int) error {
	putHeader(c[:], k, n)
	_, err := w.Write(c[:headerSize+n])
	return err
}

func putHeader(b []byte, k kind, n int) {
	b[0] = byte(k)
	binary.BigEndian.PutUint32(b[1:], uint32(n))
}

// readHeader returns the kind and length of the next frame, within its kind's bound.
func readHeader(r io.Reader) (kind, int, error) {
	var h [headerSize]byte
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return 0, 0, err
	}
	k, n := kind(h[0]), binary.BigEndian.Uint32(h[1:])
	limit := uint32(ChunkSize)
	if k == kindRequest || k == kindReply {
		limit = maxMessage
	}
	if k < kindRequest || k > kindControl || n > limit {
		return 0, 0, fmt.Errorf("%w: a frame of kind %d and %d bytes", ErrViolation, k, n)
	}
	return k, int(n), nil
}

// encode returns msg as a whole frame.
func encode(k kind, msg any) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, headerSize, 256))
	if err := encoding.MarshalToBuffer(msg, buf); err != nil {
		return nil, err
	}
	n := buf.Len() - headerSize
	if n > maxMessage {
		return nil, fmt.Errorf("a message of %d bytes is above the limit of %d", n, maxMessage)
	}
	putHeader(buf.Bytes(), k, n)
	return buf.Bytes(), nil
}

// decode reads a payload of n bytes into msg. Memory grows as bytes arrive.
func decode(r io.Reader, n int, msg any) error {
	var buf bytes.Buffer
	if _, err := io.CopyN(&buf, r, int64(n)); err != nil {
		return noEOF(err)
	}
	if err := decoding.Unmarshal(buf.Bytes(), msg); err != nil {
		return fmt.Errorf("%w: %w", ErrViolation, err)
	}
	return nil
}

func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
