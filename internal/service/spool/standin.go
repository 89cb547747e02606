package spool

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"io"
)

// A stand-in takes a buffer's place in a request or a result, whose types hold
// bytes and strings. It is the spool's random prefix, which never leaves the
// process, then a form and the buffer's index. Both parts are whole groups of base64.
const (
	prefixSize  = 18
	standInSize = prefixSize + 6

	formBase64 = 0
	formText   = 1

	// tiny is as much as a stand-in and its buffer would take.
	tiny = 128
	// maxPlainLine is the longest line that stays where it is while a client reads it.
	maxPlainLine = 4 * Small
)

// Fits reports whether size bytes may stay in a request or a result themselves,
// and counts them if so. With no spool, all may.
func (s *Spool) Fits(size int) bool {
	if s == nil || size <= tiny {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inline+size > Small {
		return false
	}
	s.inline += size
	return true
}

// AsBytes returns a stand-in for [Spool.Open], or for bytes that JSON holds as base64.
func (b *Buffer) AsBytes() []byte { return b.standIn(formBase64) }

// AsText returns a stand-in for a string, in which each run of bytes that are
// not UTF-8 is U+FFFD.
func (b *Buffer) AsText() string { return base64.StdEncoding.EncodeToString(b.standIn(formText)) }

func (b *Buffer) standIn(form byte) []byte {
	s := b.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prefix == nil {
		s.prefix = make([]byte, prefixSize)
		rand.Read(s.prefix)
		s.prefix[0] = 0xff // so that it is never UTF-8
	}
	s.named = append(s.named, b)
	return binary.BigEndian.AppendUint32(append(bytes.Clone(s.prefix), 0, form), uint32(len(s.named)-1))
}

// lookup returns nil if data is not a stand-in.
func (s *Spool) lookup(data []byte) (b *Buffer, form byte) {
	if s == nil || len(data) != standInSize {
		return nil, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Equal(data[:prefixSize], s.prefix) {
		return nil, 0
	}
	return s.named[binary.BigEndian.Uint32(data[prefixSize+2:])], data[prefixSize+1]
}

// IsStandIn reports whether data stands in for what the spool holds. The spool may be nil.
func (s *Spool) IsStandIn(data []byte) bool {
	b, _ := s.lookup(data)
	return b != nil
}

// Open reads what data stands in for, or else data itself. The spool may be nil.
func (s *Spool) Open(data []byte) io.Reader {
	if b, _ := s.lookup(data); b != nil {
		return b.Reader()
	}
	return bytes.NewReader(data)
}

// ForBase64 turns a text's stand-in into one for its bytes, and leaves other data as it is.
func (s *Spool) ForBase64(data []byte) []byte {
	if len(data) == base64.StdEncoding.EncodedLen(standInSize) {
		standIn, _ := base64.StdEncoding.AppendDecode(nil, data) // what is no base64 is no stand-in
		if b, _ := s.lookup(standIn); b != nil {
			return b.AsBytes()
		}
	}
	return data
}

// nextStandIn returns where the first one in JSON starts, or -1.
func (s *Spool) nextStandIn(line []byte) int {
	s.mu.Lock()
	prefix := s.prefix
	s.mu.Unlock()
	if prefix == nil {
		return -1
	}
	return bytes.Index(line, base64.StdEncoding.AppendEncode(nil, prefix))
}

// IsPlain reports whether a line of JSON can be sent as it is, without [Spool.Expand].
func (s *Spool) IsPlain(line []byte) bool {
	return len(line) <= maxPlainLine && s.nextStandIn(line) < 0
}

// Expand writes a line of JSON with each stand-in replaced by what it stands for.
// It lets go of line first, since w may be slow.
func (s *Spool) Expand(w io.Writer, line []byte) error {
	own := s.budget.New()
	defer own.Close()
	skeleton, err := own.Hold(line)
	if err != nil {
		return err
	}
	type part struct {
		before section
		buffer *Buffer
		form   byte
	}
	var parts []part
	at := 0
	for i := s.nextStandIn(line); i >= 0; i = s.nextStandIn(line[at:]) {
		start, end := at+i, at+i+base64.StdEncoding.EncodedLen(standInSize)
		standIn, _ := base64.StdEncoding.AppendDecode(nil, line[start:end]) // only this spool knows its prefix
		buffer, form := s.lookup(standIn)
		parts, at = append(parts, part{section{skeleton, int64(at), int64(start)}, buffer, form}), end
	}

	out, scratch := bufio.NewWriterSize(w, Small), make([]byte, chunkSize)
	for _, p := range parts {
		if _, err := out.ReadFrom(&p.before); err != nil {
			return err
		}
		write := writeBase64
		if p.form == formText {
			write = writeText
		}
		if err := write(out, p.buffer.Reader(), scratch); err != nil {
			return err
		}
	}
	if _, err := out.ReadFrom(&section{skeleton, int64(at), skeleton.Len()}); err != nil {
		return err
	}
	return out.Flush()
}
