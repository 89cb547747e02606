// Package textfile reads text in the forms in which people's tools save it.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferSize = 64 << 10

// AsUTF8 undoes gzip, and UTF-16 with a byte-order mark. It waits for no more than
// the first four characters.
func AsUTF8(r io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(r, bufferSize)
	r = raw
	magic, err := raw.Peek(2)
	if string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(raw); err != nil {
			return nil, fmt.Errorf("gzip: %w", err)
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	in := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), bufferSize)
	head, err := in.Peek(4)
	switch name, foreign := foreignFormats[string(head)]; {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case foreign:
		return nil, fmt.Errorf("this is %s; want text in UTF-8 or UTF-16, plain or gzipped", name)
	case bytes.IndexByte(head, 0) >= 0:
		return nil, errors.New("this starts with NUL bytes, as UTF-32 does, or UTF-16 with no byte-order mark: save it as UTF-8")
	}
	return in, nil
}

var foreignFormats = map[string]string{
	"PK\x03\x04":       "a zip archive",
	"\x28\xb5\x2f\xfd": "zstd",
	"\xfd7zX":          "xz",
	"PAR1":             "Parquet",
}
