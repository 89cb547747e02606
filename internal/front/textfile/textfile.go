// Package textfile reads text in the forms in which people's tools save it.
package textfile

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

const bufferSize = 64 << 10

// AsUTF8 undoes gzip and UTF-16, and leaves a byte-order mark. It waits for no
// more than four bytes.
func AsUTF8(r io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(r, bufferSize)
	head, err := in.Peek(4)
	if len(head) >= 2 && string(head[:2]) == "\x1f\x8b" {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(in); err != nil {
			return nil, fmt.Errorf("gzip: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, bufferSize)
		head, err = in.Peek(4)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if name, ok := foreignFormats[string(head)]; ok {
		return nil, fmt.Errorf("this is %s; want text in UTF-8 or UTF-16, plain or gzipped", name)
	}
	// With no byte-order mark, UTF-16 shows in the zero half of an ASCII first character.
	switch {
	case len(head) < 2:
	case string(head[:2]) == "\xff\xfe", head[0] != 0 && head[1] == 0:
		return bufio.NewReaderSize(&utf16Reader{in: in, order: binary.LittleEndian}, bufferSize), nil
	case string(head[:2]) == "\xfe\xff", head[0] == 0 && head[1] != 0:
		return bufio.NewReaderSize(&utf16Reader{in: in, order: binary.BigEndian}, bufferSize), nil
	}
	return in, nil
}

var foreignFormats = map[string]string{
	"\xff\xfe\x00\x00": "UTF-32",
	"\x00\x00\xfe\xff": "UTF-32",
	"PK\x03\x04":       "a zip archive",
	"\x28\xb5\x2f\xfd": "zstd",
	"\xfd7zX":          "xz",
	"PAR1":             "Parquet",
}

// utf16Reader turns UTF-16 into UTF-8. Broken input becomes a byte that is
// invalid in UTF-8 too, so its job is refused; the usual decoders put U+FFFD
// there, and the job would run with changed text.
type utf16Reader struct {
	in      *bufio.Reader
	order   binary.ByteOrder
	decoded []byte
}

const notUTF8 = 0xff

func (u *utf16Reader) Read(p []byte) (int, error) {
	for len(u.decoded) == 0 || (len(u.decoded) < len(p) && u.in.Buffered() >= 4) {
		if err := u.decodeRune(); err != nil {
			return 0, err
		}
	}
	n := copy(p, u.decoded)
	u.decoded = append(u.decoded[:0], u.decoded[n:]...)
	return n, nil
}

func (u *utf16Reader) decodeRune() error {
	units, err := u.in.Peek(2)
	if err != nil && (len(units) == 0 || !errors.Is(err, io.EOF)) {
		return err
	}
	r, size := rune(-1), len(units)
	if size == 2 {
		r = rune(u.order.Uint16(units))
	}
	if utf16.IsSurrogate(r) {
		if units, err = u.in.Peek(4); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(units) == 4 {
			if pair := utf16.DecodeRune(r, rune(u.order.Uint16(units[2:]))); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
	}
	if utf8.ValidRune(r) {
		u.decoded = utf8.AppendRune(u.decoded, r)
	} else {
		u.decoded = append(u.decoded, notUTF8)
	}
	_, err = u.in.Discard(size)
	return err
}
