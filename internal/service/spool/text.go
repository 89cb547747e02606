package spool

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const chunkSize = 16 << 10

var errNotUTF8 = errors.New("not UTF-8")

// IsUTF8 reports whether all that the buffer keeps is text.
func (b *Buffer) IsUTF8() (bool, error) {
	err := eachChunk(b.Reader(), make([]byte, min(b.Len()+utf8.UTFMax, chunkSize)), func(chunk []byte) error {
		if !utf8.Valid(chunk) {
			return errNotUTF8
		}
		return nil
	})
	if errors.Is(err, errNotUTF8) {
		return false, nil
	}
	return err == nil, err
}

// eachChunk passes on all of r, in pieces that split no character.
func eachChunk(r io.Reader, scratch []byte, use func([]byte) error) error {
	for carried := 0; ; {
		n, err := io.ReadFull(r, scratch[carried:])
		chunk := scratch[:carried+n]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return use(chunk)
		} else if err != nil {
			return err
		}
		end := len(chunk)
		for i := end - (utf8.UTFMax - 1); i < end; i++ {
			if !utf8.FullRune(chunk[i:]) {
				end = i
			}
		}
		if err := use(chunk[:end]); err != nil {
			return err
		}
		carried = copy(scratch, chunk[end:])
	}
}

// writeText writes the inside of a JSON string, as [Buffer.AsText] describes it.
func writeText(w io.Writer, r io.Reader, scratch []byte) error {
	replacement := []byte("\uFFFD")
	var quoted bytes.Buffer
	inBadRun := false
	return eachChunk(r, scratch, func(chunk []byte) error {
		text := chunk
		if !utf8.Valid(chunk) {
			if text = bytes.ToValidUTF8(chunk, replacement); inBadRun && isBad(utf8.DecodeRune(chunk)) {
				text = text[len(replacement):]
			}
		}
		inBadRun = isBad(utf8.DecodeLastRune(chunk))
		quoted.Reset()
		if err := json.MarshalWrite(&quoted, string(text), jsontext.EscapeForJS(true)); err != nil {
			return err
		}
		_, err := w.Write(quoted.Bytes()[1 : quoted.Len()-1])
		return err
	})
}

func isBad(r rune, size int) bool { return r == utf8.RuneError && size == 1 }

func writeBase64(w io.Writer, r io.Reader, scratch []byte) error {
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	if _, err := io.CopyBuffer(encoder, r, scratch); err != nil {
		return err
	}
	return encoder.Close()
}
